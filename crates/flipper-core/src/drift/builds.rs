//! Holding one build of a user's kernel to the outputs of another build of it.

use flipper_base::error::Result;

use super::Side;
use crate::buffer::difference;
use crate::judge::differences;
use crate::spec::Observe;

/// How a build did beside its reference. Each case but the first has the reason.
pub enum BuildVerdict {
    Agrees,
    Wrong(String),
    /// One of the two has no result, or their outputs settle nothing.
    Unjudged(String),
}

/// `name` is what the reference is called, such as "the unoptimised code".
pub fn hold_build(build: Side<'_>, name: &str, reference: Side<'_>) -> Result<BuildVerdict> {
    let (result, of_reference) = (build.original(), reference.original());
    Ok(match (&of_reference.void, &result.void) {
        (Some(why), _) => BuildVerdict::Unjudged(format!("{name} has no result: {why}")),
        _ if !of_reference.outcome.finishes() => {
            BuildVerdict::Unjudged(format!("{name} was not run to its end"))
        }
        (None, Some(why)) if result.outcome.failed().is_some() => BuildVerdict::Wrong(why.clone()),
        (None, Some(why)) => BuildVerdict::Unjudged(why.clone()),
        _ if !result.outcome.finishes() => {
            BuildVerdict::Unjudged("it was not run to its end".into())
        }
        _ => hold_outputs(build, name, reference)?,
    })
}

fn hold_outputs(build: Side<'_>, name: &str, reference: Side<'_>) -> Result<BuildVerdict> {
    let (mut wrong, mut unsettled, mut compared) = (Vec::new(), Vec::new(), 0);
    let arguments = build.planned().arguments.iter();
    for argument in arguments.filter(|argument| argument.observe == Some(Observe::Output)) {
        let [right, own] =
            [reference, build].map(|side| side.run.buffer(side.experiment, None, argument));
        let (element, tolerance) = (argument.element, argument.tolerance);
        let differs = difference(&argument.name, element, tolerance, false, [&right?, &own?]);
        // An optimiser may fuse floating-point operations, and so round differently.
        match element.is_float() && tolerance.is_none() {
            true => unsettled.extend(differs),
            false => wrong.extend(differs),
        }
        compared += 1;
    }
    Ok(if !wrong.is_empty() {
        BuildVerdict::Wrong(format!("against {name}, {}", differences(&wrong)))
    } else if compared == 0 {
        BuildVerdict::Unjudged(format!("it has no output to hold against {name}"))
    } else if !unsettled.is_empty() {
        BuildVerdict::Unjudged(format!(
            "against {name}, {}; only a `tolerance` can tell that from rounding",
            differences(&unsettled)
        ))
    } else {
        BuildVerdict::Agrees
    })
}
