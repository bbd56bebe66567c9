//! The first screen, which every kind of page and terminal summary leads with.

use maud::{Markup, Render, html};

use super::text::{Tone, prose};

/// How many items that need attention are listed before the list folds, and how many in all.
const UNFOLDED: usize = 8;
const LISTED: usize = 250;
/// How many other limits are listed before that list folds.
const LIMITS: usize = 4;

/// In each text, what is in backquotes is set as code.
pub struct Front {
    pub title: String,
    /// What was asked, for a reader who has never seen flipper,
    pub question: String,
    /// and of which GPU or model.
    pub subject: String,
    pub outcome: String,
    /// [`Tone::Same`], which is green, only if the question came out well on hardware.
    pub tone: Tone,
    /// The one thing that the outcome must not be quoted without.
    pub limit: String,
    /// All that needs attention, the most pressing first.
    pub attention: Vec<Item>,
    /// Findings that were foreseen, such as a control's effect. They are listed folded.
    pub foreseen: Vec<Item>,
    pub other_limits: Vec<String>,
}

/// Something for the reader to look at.
pub struct Item {
    pub tone: Tone,
    /// A word or two, such as a verdict.
    pub status: String,
    pub name: String,
    pub detail: String,
    /// `#id`, or a file's path from the page.
    pub link: Option<String>,
}

impl Front {
    /// For a suite whose experiments are there to measure effects, so that one is no surprise.
    pub fn expecting_effects(mut self) -> Front {
        let effects = self.attention.extract_if(.., |it| it.tone == Tone::Changed);
        self.foreseen.extend(effects);
        self
    }
}

impl Render for Front {
    fn render(&self) -> Markup {
        let (first, later) = self.attention.split_at(UNFOLDED.min(self.attention.len()));
        let (limits, later_limits) =
            (self.other_limits).split_at(LIMITS.min(self.other_limits.len()));
        html! {
            section #conclusion {
                p #question { (prose(&self.question)) }
                p #subject { b { "On: " } (self.subject) }
                div.answer style={ "border-color:" (self.tone.colour()) } {
                    p #outcome { (prose(&self.outcome)) }
                    p #limit { b { "Main limit: " } (prose(&self.limit)) }
                }
                div #attention {
                    @if !first.is_empty() { h2 { "Needs attention" } (list(first)) }
                    (folded(later, "More to look at"))
                    (folded(&self.foreseen, "Findings that are no surprise, such as the effects of controls"))
                }
                @if !self.other_limits.is_empty() {
                    h2 { "Other limits" }
                    (sentences(limits))
                    @if !later_limits.is_empty() {
                        details { summary { (later_limits.len()) " more" } (sentences(later_limits)) }
                    }
                }
            }
        }
    }
}

fn sentences(all: &[String]) -> Markup {
    html! { ul { @for sentence in all { li { (prose(sentence)) } } } }
}

fn folded(items: &[Item], what: &str) -> Markup {
    html! { @if !items.is_empty() {
        details { summary { (what) ": " (items.len()) } (list(items)) }
    } }
}

fn list(items: &[Item]) -> Markup {
    html! {
        ul.items { @for item in items.iter().take(LISTED) {
            li {
                (item.tone.chip(&item.status)) " "
                @match &item.link {
                    Some(link) => a href=(link) { (prose(&item.name)) },
                    None => (prose(&item.name)),
                }
                " " span.aside { (prose(&item.detail)) }
            }
        } }
        @if items.len() > LISTED { p.aside { (items.len() - LISTED) " more are left out." } }
    }
}
