//! What a model can do.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub name: String,
    /// In tokens.
    pub context: usize,
    pub tools: bool,
    pub vision: bool,
    pub thinking: bool,
    /// Whether its cache lasts, and filling it costs no money.
    pub worth_warming: bool,
    /// The tokens that end its replies.
    pub stops: Vec<String>,
}
