//! On chips whose code the model cannot run, all of the main job's evidence must come from the GPU.

use flipper_core::plan::{Prepared, Settings};
use flipper_core::spec::Spec;
use flipper_gpu::Builder::{Cuda12, Cuda13};
use flipper_sass::{Offset, Target};

use super::{Instrumenter, Locator, Plant, Probe};

const SCRATCH: u64 = 0x7123_4567_8000;

#[test]
fn ampere_and_ada_have_room_for_all_of_it_and_turing_for_no_probe_of_a_join() {
    for (sm, builder) in [(75, Cuda12), (75, Cuda13), (89, Cuda12), (89, Cuda13)] {
        let settings = Settings {
            arch: Some(Target::new(sm)),
            builder: Some(builder),
            ..Settings::default()
        };
        let specs = Spec::load_all(&["builtin:barrier-class"]).unwrap();
        let prepared = Prepared::kernels(specs, &settings, None).unwrap();
        for (index, subject) in prepared.kernel_subjects().iter().enumerate() {
            assert!(Locator::new(subject, SCRATCH).is_some());
            assert!(Plant::anywhere(subject, None).largest() > 5);
            let code = Instrumenter::new(subject, Vec::new());
            let is_padded = Target::new(sm).chip().has_padding;
            assert!(!is_padded || Locator::within(&code, SCRATCH).is_some());
            let fits = |probe: Option<Probe>| probe?.install(&code, SCRATCH);
            let sites = Vec::from_iter(
                prepared
                    .plan
                    .applying(index)
                    .flat_map(|mutant| &mutant.sites),
            );
            assert!(sites.len() >= 4);
            for site in sites {
                let at = Offset(site.offset);
                let place = format!("{at} of {} for sm_{sm}, {builder:?}", subject.job.kernel);
                let is_probed = fits(Probe::of_site(&code, site)).is_some();
                assert!(is_probed || !is_padded, "{place}");
                let is_watched = fits(Probe::of_join(&code, at)).is_some();
                assert_eq!(is_watched, is_padded && code.is_join(at), "{place}");
                assert!(code.delayed(&code.stretch(at), 5).is_some(), "{place}");
            }
        }
    }
}
