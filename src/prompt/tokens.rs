//! Counts tokens without a tokenizer, and learns from the counts that the model reports.

use std::ops::Add;

const KINDS: usize = 11;
const WORD: usize = 0;
/// Each letter of a word after its sixth.
const LETTER: usize = 1;
const DIGIT: usize = 2;
const SIGN: usize = 3;
/// A run of white space other than one blank.
const GAP: usize = 4;
/// This and the next two: characters of two, three and four bytes.
const WIDE: usize = 5;
const MESSAGE: usize = 8;
const IMAGE: usize = 9;
/// A nominal token of the head, which each template dresses up in its own way.
const HEAD: usize = 10;

/// Tokens for one of each kind, with the tokenizers in common use.
const NOMINAL: [f64; KINDS] = [1.05, 0.25, 1.0, 0.6, 1.0, 0.6, 1.1, 2.0, 5.0, 800.0, 1.05];

/// How much of each kind of thing a text holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size([u32; KINDS]);

impl Size {
    pub fn of(text: &(impl AsRef<[u8]> + ?Sized)) -> Self {
        let mut counts = [0; KINDS];
        // The lengths of the current runs.
        let mut letters = 0;
        let mut blanks = 0;
        let mut previous = 0;
        for &byte in text.as_ref() {
            // A capital after a small letter starts a token, which is what makes base64 so dear.
            let hump = byte.is_ascii_uppercase() && u8::is_ascii_lowercase(&previous);
            letters = if !byte.is_ascii_alphabetic() {
                0
            } else if hump {
                1
            } else {
                letters + 1
            };
            blanks = if byte.is_ascii_whitespace() {
                blanks + 1
            } else {
                0
            };
            let kind = match byte {
                _ if letters == 1 => Some(WORD),
                _ if letters > 0 => (letters > 6).then_some(LETTER),
                _ if blanks > 0 => {
                    ((blanks == 1 && byte != b' ') || blanks % 8 == 2).then_some(GAP)
                }
                b'0'..=b'9' => Some(DIGIT),
                ..0x80 => Some(SIGN),
                0x80..0xc0 => None,
                _ => Some(WIDE + (byte.leading_ones() as usize).min(4) - 2),
            };
            if let Some(kind) = kind {
                counts[kind] += 1;
            }
            previous = byte;
        }
        Self(counts)
    }

    /// What a template adds around one message.
    pub(super) fn of_message(images: usize) -> Self {
        let mut counts = [0; KINDS];
        counts[MESSAGE] = 1;
        counts[IMAGE] = images as u32;
        Self(counts)
    }

    pub(super) fn as_head(self) -> Self {
        let mut counts = [0; KINDS];
        counts[HEAD] = self.nominal() as u32;
        Self(counts)
    }

    /// The same on every machine, for decisions that shape a prompt for good.
    pub fn nominal(self) -> usize {
        self.weigh(&NOMINAL).ceil() as usize
    }

    fn weigh(self, weights: &[f64; KINDS]) -> f64 {
        self.0
            .iter()
            .zip(weights)
            .map(|(count, weight)| f64::from(*count) * weight)
            .sum()
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|kind| {
            self.0[kind].saturating_add(other.0[kind])
        }))
    }
}

/// A Kalman filter over the weights: the error of each estimate goes mostly to the kinds whose
/// weights are least certain.
#[derive(Clone, Debug)]
pub struct Estimator {
    weights: [f64; KINDS],
    covariance: [[f64; KINDS]; KINDS],
}

impl Default for Estimator {
    fn default() -> Self {
        let mut estimator = Self {
            weights: NOMINAL,
            covariance: [[0.0; KINDS]; KINDS],
        };
        estimator.add_uncertainty(0.4);
        estimator
    }
}

impl Estimator {
    pub fn tokens(&self, size: Size) -> usize {
        size.weigh(&self.weights).ceil() as usize
    }

    pub fn learn(&mut self, size: Size, counted: usize) {
        self.add_uncertainty(0.01);
        let gain = self.covariance.map(|row| size.weigh(&row));
        let noise = (5.0 + counted as f64 * 0.005).powi(2);
        let variance = size.weigh(&gain) + noise;
        let error = counted as f64 - size.weigh(&self.weights);
        for kind in 0..KINDS {
            let weight = self.weights[kind] + gain[kind] / variance * error;
            self.weights[kind] = weight.clamp(NOMINAL[kind] / 4.0, NOMINAL[kind] * 8.0);
            for (entry, other) in self.covariance[kind].iter_mut().zip(gain) {
                *entry -= gain[kind] * other / variance;
            }
        }
    }

    /// After a refusal, which says only that there were more than `context` tokens.
    pub fn learn_overflow(&mut self, size: Size, context: usize) {
        self.add_uncertainty(0.3);
        self.learn(size, self.tokens(size).max(context) * 9 / 8);
    }

    fn add_uncertainty(&mut self, share: f64) {
        for (kind, nominal) in NOMINAL.iter().enumerate() {
            self.covariance[kind][kind] += (nominal * share).powi(2);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_learned_about_one_script_leaves_the_others_alone() {
        let english = Size::of(&"plain old words ".repeat(300));
        let chinese = Size::of(&"汉字".repeat(400));
        let mut estimator = Estimator::default();
        estimator.learn(english, 900);
        estimator.learn(english + chinese, 900 + 2400);
        assert!(estimator.tokens(english).abs_diff(900) < 20);
        assert!(estimator.tokens(chinese).abs_diff(2400) < 50);
    }

    #[test]
    fn a_refused_prompt_no_longer_seems_to_fit() {
        let size = Size::of(&"ᚠᚢᚦ".repeat(1000));
        let mut estimator = Estimator::default();
        assert!(estimator.tokens(size) < 4096);
        estimator.learn_overflow(size, 4096);
        assert!(estimator.tokens(size) > 4096);
    }
}
