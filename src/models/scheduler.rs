//! Decides who is served next, and on which host. Plain state: `pool` does the waiting.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::Fingerprint;
use crate::domain::Id;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Priority {
    Person(Id),
    Summary,
    WarmUp,
}

#[derive(Clone, Debug)]
pub struct Ticket {
    pub priority: Priority,
    /// The forms that the prompt may take. Whichever is cheapest on a host counts.
    pub prompts: Vec<Fingerprint>,
    /// The only host that will do.
    pub host: Option<usize>,
}

/// What one of a host's parallel slots was last given.
struct Slot {
    busy: bool,
    holds: Fingerprint,
    used: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Seat {
    pub host: usize,
    slot: usize,
}

struct Host {
    up: bool,
    slots: Vec<Slot>,
}

pub(super) struct Scheduler<Waker> {
    hosts: Vec<Host>,
    keep_alive: Duration,
    /// By order of arrival, each with the tokens that it had to reread when last looked at.
    waiting: BTreeMap<u64, (Ticket, usize, Waker)>,
    arrivals: u64,
    /// Steps that each person has had since the queue was last empty.
    served: HashMap<Id, u32>,
}

impl<Waker> Scheduler<Waker> {
    pub fn new(parallel: impl Iterator<Item = usize>, keep_alive: Duration) -> Self {
        let slot = || Slot {
            busy: false,
            holds: Fingerprint::default(),
            used: Instant::now(),
        };
        let hosts = parallel.map(|slots| Host {
            up: false,
            slots: std::iter::repeat_with(slot).take(slots).collect(),
        });
        Self {
            hosts: hosts.collect(),
            keep_alive,
            waiting: BTreeMap::new(),
            arrivals: 0,
            served: HashMap::new(),
        }
    }

    /// A host that comes back may have been restarted, so nothing is known of its cache.
    pub fn set_up(&mut self, host: usize, up: bool) {
        self.hosts[host].up = up;
        self.hosts[host]
            .slots
            .iter_mut()
            .for_each(|slot| slot.holds = Fingerprint::default());
    }

    pub fn join(&mut self, ticket: Ticket, waker: Waker) -> u64 {
        self.arrivals += 1;
        let reread = (0..self.hosts.len())
            .map(|host| self.least_reread(&ticket, host))
            .min()
            .unwrap_or_default();
        self.waiting.insert(self.arrivals, (ticket, reread, waker));
        self.arrivals
    }

    pub fn leave(&mut self, arrival: u64) {
        self.waiting.remove(&arrival);
    }

    pub fn release(&mut self, seat: Seat) {
        self.slot(seat).busy = false;
        if self.people_waiting() == 0 {
            self.served.clear();
        }
    }

    /// Seats the next in line, if a host is free for them.
    pub fn admit(&mut self) -> Option<(Waker, Seat)> {
        let is_free = |host: &usize| {
            self.hosts[*host].up && self.hosts[*host].slots.iter().any(|slot| !slot.busy)
        };
        let free: Vec<usize> = (0..self.hosts.len()).filter(is_free).collect();
        // Among equal hosts, the one whose cache has gone unused for longest is the cheapest to overwrite.
        let last_used = |host: usize| self.hosts[host].slots.iter().map(|slot| slot.used).max();
        let offers = self.waiting.iter().flat_map(|(arrival, (ticket, ..))| {
            let hosts = free
                .iter()
                .filter(|host| ticket.host.is_none_or(|wanted| wanted == **host));
            hosts.map(move |host| (*arrival, ticket, *host))
        });
        let (.., arrival, _, host) = offers
            .map(|(arrival, ticket, host)| {
                (
                    self.rank(ticket),
                    self.least_reread(ticket, host),
                    arrival,
                    last_used(host),
                    host,
                )
            })
            .min()?;

        let (ticket, _, waker) = self.waiting.remove(&arrival)?;
        if let Priority::Person(person) = ticket.priority {
            *self.served.entry(person).or_default() += 1;
        }
        let shared = |slot: &Slot| {
            ticket
                .prompts
                .iter()
                .map(|prompt| prompt.shared_with(&slot.holds))
                .max()
        };
        let idle = self.hosts[host]
            .slots
            .iter()
            .enumerate()
            .filter(|(_, slot)| !slot.busy);
        let (slot, _) =
            idle.max_by_key(|(_, slot)| (shared(slot), std::cmp::Reverse(slot.used)))?;
        let seat = Seat { host, slot };
        self.slot(seat).busy = true;
        Some((waker, seat))
    }

    fn rank(&self, ticket: &Ticket) -> (u8, u32) {
        match ticket.priority {
            Priority::Person(person) => (0, self.served.get(&person).copied().unwrap_or_default()),
            Priority::Summary => (1, 0),
            Priority::WarmUp => (2, 0),
        }
    }

    /// 1 is next.
    pub fn place(&self, arrival: u64) -> usize {
        let key = |(arrival, (ticket, reread, _)): (&u64, &(Ticket, usize, Waker))| {
            (self.rank(ticket), *reread, *arrival)
        };
        let own = self.waiting.get_key_value(&arrival).map(key);
        1 + self
            .waiting
            .iter()
            .filter(|other| Some(key(*other)) < own)
            .count()
    }

    pub fn people_waiting(&self) -> usize {
        self.waiting
            .values()
            .filter(|(ticket, ..)| matches!(ticket.priority, Priority::Person(_)))
            .count()
    }

    pub fn busy(&self, host: usize) -> usize {
        self.hosts[host]
            .slots
            .iter()
            .filter(|slot| slot.busy)
            .count()
    }

    pub fn capacity(&self) -> usize {
        self.hosts
            .iter()
            .filter(|host| host.up)
            .map(|host| host.slots.len())
            .sum()
    }

    fn least_reread(&self, ticket: &Ticket, host: usize) -> usize {
        ticket
            .prompts
            .iter()
            .map(|prompt| self.reread(prompt, host))
            .min()
            .unwrap_or_default()
    }

    pub fn reread(&self, prompt: &Fingerprint, host: usize) -> usize {
        let fresh = self.hosts[host]
            .slots
            .iter()
            .filter(|slot| slot.used.elapsed() < self.keep_alive);
        prompt.tokens()
            - fresh
                .map(|slot| prompt.shared_with(&slot.holds))
                .max()
                .unwrap_or_default()
    }

    pub fn knows_cache(&self, host: usize) -> bool {
        self.hosts[host]
            .slots
            .iter()
            .any(|slot| slot.holds.tokens() > 0)
    }

    /// A host that is up and has never been given this head.
    pub fn cold_host(&self, head: &Fingerprint) -> Option<usize> {
        self.hosts.iter().position(|host| {
            host.up
                && host
                    .slots
                    .iter()
                    .all(|slot| head.shared_with(&slot.holds) == 0)
        })
    }

    pub fn remember(&mut self, seat: Seat, holds: Fingerprint) {
        let slot = self.slot(seat);
        (slot.holds, slot.used) = (holds, Instant::now());
    }

    fn slot(&mut self, seat: Seat) -> &mut Slot {
        &mut self.hosts[seat.host].slots[seat.slot]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::{Head, Message, Prompt};

    fn print(text: &str) -> Fingerprint {
        Prompt {
            head: Head::new("head".into(), Vec::new()).into(),
            messages: vec![Message::user(text)],
        }
        .fingerprint()
    }

    fn ticket(priority: Priority, text: &str) -> Ticket {
        Ticket {
            priority,
            prompts: vec![print(text)],
            host: None,
        }
    }

    fn person(id: i64, text: &str) -> Ticket {
        ticket(Priority::Person(Id(id)), text)
    }

    fn with_hosts(count: usize) -> Scheduler<&'static str> {
        let mut scheduler = Scheduler::new(std::iter::repeat_n(1, count), Duration::MAX);
        (0..count).for_each(|host| scheduler.set_up(host, true));
        scheduler
    }

    fn order(scheduler: &mut Scheduler<&'static str>) -> Vec<&'static str> {
        let mut order = Vec::new();
        while let Some((name, seat)) = scheduler.admit() {
            order.push(name);
            scheduler.release(seat);
        }
        order
    }

    #[test]
    fn people_take_turns_and_go_before_upkeep() {
        let mut scheduler = with_hosts(1);
        scheduler.join(ticket(Priority::WarmUp, "a"), "warm-up");
        scheduler.join(ticket(Priority::Summary, "a"), "summary");
        scheduler.join(person(1, "a"), "ann 1");
        scheduler.join(person(1, "a"), "ann 2");
        scheduler.join(person(2, "a much longer question"), "bob");
        assert_eq!(
            order(&mut scheduler),
            ["ann 1", "bob", "ann 2", "summary", "warm-up"]
        );
    }

    #[test]
    fn among_equals_the_least_to_reread_goes_first_and_old_counts_are_forgotten() {
        let mut scheduler = with_hosts(1);
        scheduler.join(person(2, "earlier"), "bob");
        order(&mut scheduler);
        let ann = scheduler.join(person(1, "a long question of many words"), "ann");
        scheduler.join(person(2, "short"), "bob");
        assert_eq!(scheduler.place(ann), 2);
        assert_eq!(order(&mut scheduler), ["bob", "ann"]);
    }

    #[test]
    fn work_goes_where_it_is_cached_and_spills_over_when_that_host_is_busy() {
        let mut scheduler = with_hosts(2);
        scheduler.remember(Seat { host: 1, slot: 0 }, print("the same talk"));
        let mut host_for = |id| {
            scheduler.join(person(id, "the same talk"), "");
            scheduler.admit().map(|(_, seat)| seat.host)
        };
        assert_eq!(
            [host_for(1), host_for(2), host_for(3)],
            [Some(1), Some(0), None]
        );
    }
}
