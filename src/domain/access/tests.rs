use super::*;
use crate::domain::Place;
use crate::domain::examples::person;

const ASKER: UserId = UserId(1);

fn admin() -> Person {
    Person {
        admin: true,
        ..person(9)
    }
}

fn with_role(role: i64) -> Person {
    Person {
        roles: vec![RoleId(role)],
        ..person(2)
    }
}

#[test]
fn who_may_ask_where() {
    let access = Access {
        guilds: vec![GuildId(10)],
        channels: vec![ChannelId(20)],
        roles: vec![RoleId(30)],
        users: vec![ASKER],
        ..Access::default()
    };
    let open = Place {
        guild: Some(GuildId(10)),
        channel: ChannelId(20),
        parent: None,
    };
    let other_channel = Place {
        channel: ChannelId(21),
        ..open
    };
    let thread = Place {
        parent: Some(open.channel),
        ..other_channel
    };
    let other_guild = Place {
        guild: Some(GuildId(11)),
        ..open
    };
    let dm = Place::default();
    let cases = [
        (person(1), open, Ok(())),
        (with_role(30), thread, Ok(())),
        (with_role(31), open, Err(Refusal::Person)),
        (person(1), other_channel, Err(Refusal::Channel)),
        (person(1), other_guild, Err(Refusal::Guild)),
        (person(1), dm, Err(Refusal::DirectMessage)),
        (admin(), dm, Ok(())),
        (admin(), other_guild, Ok(())),
    ];
    for (person, place, expected) in cases {
        let actor = Actor { person, place };
        assert_eq!(
            access.may_ask(&actor, GuildStatus::default()),
            expected,
            "{actor:?}"
        );
    }
}

#[test]
fn an_admins_choice_beats_the_configuration_and_ownership() {
    let access = Access {
        guilds: vec![GuildId(10)],
        ..Access::default()
    };
    let is_open = |guild, owned_by_admin, opened| {
        access.is_open(
            GuildId(guild),
            GuildStatus {
                owned_by_admin,
                opened,
            },
        )
    };
    assert!(is_open(11, true, None));
    assert!(is_open(11, false, Some(true)));
    assert!(!is_open(10, true, Some(false)));
}

#[test]
fn who_may_do_what() {
    let access = Access {
        approvers: vec![UserOrRoleId(30)],
        ..Access::default()
    };
    let approve = |approver| Action::Approve {
        asker: ASKER,
        approver,
    };
    // For the asker, a bystander, an approver and an admin.
    let cases = [
        (Action::Manage { asker: ASKER }, [true, false, false, true]),
        (
            Action::AnswerForm { asker: ASKER },
            [true, false, false, false],
        ),
        (approve(Approver::Asker), [true, false, false, false]),
        (
            approve(Approver::Admin { grantable: None }),
            [false, false, true, true],
        ),
        (Action::Deny { asker: ASKER }, [true, false, true, true]),
        (Action::Administer, [false, false, false, true]),
    ];
    for (action, expected) in cases {
        let people = [person(1), person(3), with_role(30), admin()];
        assert_eq!(
            people.map(|person| access.may(&person, action)),
            expected,
            "{action:?}"
        );
    }
}
