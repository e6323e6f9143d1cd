//! The SVM against independent answers: its optimality conditions, real refits, and the exact fit.

use ndarray::{Array2, aview1};

use super::gram::Gram;
use super::smo::{PARTS, Pair, Solver, TOLERANCE};
use super::*;
use crate::features::{Feature, FeatureKind};
use crate::learners::Predictor;
use crate::learners::strata::Strata;
use crate::learners::testing::Sample;

const KERNELS: [KernelKind; 5] =
    [KernelKind::Linear, KernelKind::Rbf, KernelKind::Polynomial, KernelKind::Sigmoid, KernelKind::Mixed];

fn gram(sample: &Sample, settings: &Svm, strata: &Strata) -> Gram {
    let encoder = inputs::encoder(&sample.problem(), settings.inputs()).unwrap();
    Gram::new(&sample.problem(), &strata.rows, settings.inputs(), &encoder, Kernel::new(settings, &encoder)).unwrap()
}

fn decision(pair: &Pair, machine: &Solver, at: usize) -> f32 {
    aview1(&pair.select(pair.gram.row(pair.row(at)))).dot(&aview1(&machine.coefficients)) + machine.bias()
}

fn test_loss(sample: &Sample, model: &SvmModel) -> f32 {
    model.check(&sample.frame.kinds(), sample.classes).unwrap();
    let predicted = model.predict(sample.frame.matrix(&sample.test).view());
    let hits = sample.test.iter().enumerate().map(|(at, &row)| predicted.get(at, sample.labels[row as usize] as usize));
    -hits.map(f32::ln).sum::<f32>() / sample.test.len() as f32
}

fn on_landmarks(settings: &Svm, problem: &Problem) -> SvmModel {
    let encoder = inputs::encoder(problem, settings.inputs()).unwrap();
    let kernel = Kernel::new(settings, &encoder);
    let solution = landmarks::fit(settings, kernel, &encoder, problem).unwrap();
    SvmModel::new(encoder, kernel, solution, problem.classes).unwrap()
}

#[test]
fn the_solution_meets_the_optimality_conditions_of_every_kernel() {
    let sample = Sample::blobs(600, 5, 3);
    let strata = Strata::of(&sample.problem());
    for kernel in KERNELS {
        let gram = gram(&sample, &Svm { kernel, ..Svm::default() }, &strata);
        let pair = Pair { gram: &gram, spans: [strata.span(0), strata.span(2)] };
        let costs: Vec<f32> = (0..pair.len()).map(|at| 0.5 + (at % 4) as f32).collect();
        let machine = Solver::solve(&pair, costs.clone(), &sample.stop).unwrap();
        assert!(machine.coefficients.iter().sum::<f32>().abs() < 1e-3);
        for (at, &cost) in costs.iter().enumerate() {
            let (margin, alpha) =
                (pair.label(at) * decision(&pair, &machine, at), pair.label(at) * machine.coefficients[at]);
            assert!((0.0..=cost).contains(&alpha), "{kernel:?}");
            assert!(alpha == cost || margin > 1.0 - 1.1 * TOLERANCE, "{kernel:?}");
            assert!(alpha == 0.0 || margin < 1.0 + 1.1 * TOLERANCE, "{kernel:?}");
        }
    }
}

#[test]
fn shared_and_private_dot_products_give_the_kernel_of_the_points() {
    // Most of the frame's rows share its products; a few rows do not; wide rows are read in blocks.
    for (rows, width, used) in [(300, 4, 200), (300, 4, 70), (700, 1600, 466)] {
        let mut sample = Sample::blobs(rows, width, 2);
        sample.train.truncate(used);
        let (settings, strata) = (Svm::default(), Strata::of(&sample.problem()));
        let encoder = inputs::encoder(&sample.problem(), settings.inputs()).unwrap();
        let (gram, points) = (gram(&sample, &settings, &strata), encoder.encode_frame(&sample.frame, &strata.rows));
        for (point, found) in points.rows().into_iter().zip(gram.row(60)) {
            let wanted = (-(&point - &points.row(60)).pow2().sum() / encoder.variance()).exp();
            assert!((found - wanted).abs() < 1e-4);
        }
    }
}

#[test]
fn repaired_decisions_are_near_those_of_real_refits() {
    let sample = Sample::blobs(240, 6, 2);
    let strata = Strata::of(&sample.problem());
    let gram = gram(&sample, &Svm { gamma: 2.0, ..Svm::default() }, &strata);
    let pair = Pair { gram: &gram, spans: [strata.span(0), strata.span(1)] };
    let without = |part: usize| {
        let costs = (0..pair.len()).map(|at| if at % PARTS == part { 0.0 } else { 5.0 }).collect();
        Solver::solve(&pair, costs, &sample.stop).unwrap()
    };
    let machines: Vec<Solver> = (0..=PARTS).map(without).collect();
    let error = |at: usize, found: f32| (found - decision(&pair, &machines[at % PARTS], at)).abs();
    let parts: Vec<u32> = (0..pair.len()).map(|at| (at % PARTS) as u32).collect();
    let repaired = machines[PARTS].unseen_decisions(&parts, &sample.stop).unwrap();
    let repaired_error: f32 = repaired.into_iter().enumerate().map(|(at, found)| error(at, found)).sum();
    let in_sample_error: f32 = (0..pair.len()).map(|at| error(at, decision(&pair, &machines[PARTS], at))).sum();
    assert!(repaired_error < 0.2 * in_sample_error, "{repaired_error} against {in_sample_error}");
}

#[test]
fn memorised_noise_gives_no_confidence() {
    let mut sample = Sample::blobs(600, 8, 2);
    sample.labels.rotate_left(1);
    let model = Svm { c: 100.0, gamma: 4.0, ..Svm::default() }.fit(&sample.problem()).unwrap();
    assert!(test_loss(&sample, &model) < 0.71);
}

#[test]
fn a_ring_needs_a_kernel_that_bends() {
    let blobs = Sample::blobs(900, 2, 2);
    let column = |index: usize| blobs.frame.features()[index].values().to_vec();
    let labels = column(0).iter().zip(column(1)).map(|(x, y)| u32::from((x - 0.75).hypot(y - 0.75) > 1.5)).collect();
    let sample = Sample::new([0, 1].map(|index| Feature::new(FeatureKind::Numeric, column(index))).into(), labels, 2);
    for kernel in [KernelKind::Linear, KernelKind::Rbf, KernelKind::Polynomial, KernelKind::Mixed] {
        let settings = Svm { kernel, c: 10.0, landmarks: 32, ..Svm::default() };
        for model in [settings.fit(&sample.problem()).unwrap(), on_landmarks(&settings, &sample.problem())] {
            assert_eq!(sample.test_accuracy(&model) > 0.93, kernel != KernelKind::Linear, "{kernel:?}");
        }
    }
}

#[test]
fn landmarks_come_near_the_exact_fit_and_ignore_threads() {
    for (classes, kernel) in [2, 3].into_iter().flat_map(|classes| KERNELS.map(|kernel| (classes, kernel))) {
        let sample = Sample::awkward(1800, classes);
        let settings = Svm { kernel, gamma: 0.5, landmarks: 96, ..Svm::default() };
        let model = on_landmarks(&settings, &sample.problem());
        let (loss, exact_loss) =
            (test_loss(&sample, &model), test_loss(&sample, &settings.fit(&sample.problem()).unwrap()));
        assert!(loss < exact_loss + 0.04, "{loss} against {exact_loss} for {kernel:?}");
        let (threaded, rows) =
            (on_landmarks(&settings, &Problem { threads: 2, ..sample.problem() }), sample.frame.matrix(&sample.test));
        assert_eq!(threaded.predict(rows.view()), model.predict(rows.view()));
    }
}

#[test]
fn identical_rows_give_landmarks_the_class_shares() {
    let labels = (0..3000).map(|row| u32::from(row % 4 == 0)).collect();
    let sample = Sample::new(vec![Feature::new(FeatureKind::Numeric, vec![1.0; 3000])], labels, 2);
    for kernel in KERNELS {
        let model = on_landmarks(&Svm { kernel, landmarks: 40, ..Svm::default() }, &sample.problem());
        assert!((model.predict(sample.frame.matrix(&[0]).view()).get(0, 1) - 0.25).abs() < 0.05, "{kernel:?}");
    }
}

#[test]
fn the_squared_hinge_solver_finds_the_ridge_fit_when_all_rows_are_inside_the_margin() {
    let sample = Sample::blobs(600, 1, 2);
    let (values, problem) = (&sample.frame.features()[0].values()[..400], sample.problem());
    let block = Array2::from_shape_fn((400, 2), |(row, column)| if column == 0 { values[row] } else { 1.0 });
    let (labels, weights) = (sample.labels[..400].to_vec(), vec![1.0; 400]);
    let signs: Vec<f32> = labels.iter().map(|&label| 2.0 * label as f32 - 1.0).collect();
    let (normal, right) = (
        block.t().dot(&block) * 1e-3 + ndarray::array![[4.0, 0.0], [0.0, 0.01]],
        block.t().dot(&aview1(&signs)) * 1e-3,
    );
    let task =
        squared_hinge::Task { blocks: vec![block], rows: sample.train.clone(), weights, c: 1e-3, problem: &problem };
    let (found, _) = task.solve(ndarray::array![[4.0]].view()).unwrap();
    assert!((normal.dot(&found.row(0)) - &right).abs().sum() < 0.02 * right.abs().sum());
}

#[test]
fn coupling_consistent_odds_gives_their_probabilities() {
    let (wanted, mut scores) = ([0.1f32, 0.6, 0.05, 0.25], [0.0; 4]);
    for [first, second] in model::class_pairs(4) {
        model::couple(&[(wanted[second] / wanted[first]).ln()], [first, second], &mut scores);
    }
    model::finish_coupling(&mut scores);
    assert!(scores.iter().zip(wanted).all(|(score, wanted)| (score.exp() - wanted).abs() < 1e-5));
}
