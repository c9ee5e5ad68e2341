//! The simulator against what theory and the RFCs say must happen.

use pathlens_sim::record::{Cause, Transmission, record};
use pathlens_sim::{FlowOutcome, Outcome, Wiring, run, run_all};
use serde_json::{Value, json};

const SECONDS: f64 = 60.0;
/// What a 12 Mb/s link, 1000 packets a second, carries as payload.
const FULL_MBPS: f64 = 11.584;

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// Flows through a 12 Mb/s link with a 50 ms round trip and a buffer of one BDP, 50 packets.
fn dumbbell(link: Value, flows: &[Value]) -> Wiring {
    let jitter = json!({"mean_ms": 0.2, "long_tailed": false, "hold_ms": 0});
    let neck = merged(json!({"rate_mbps": 12, "delay_ms": 25, "buffer_packets": 50}), link);
    let flows: Vec<_> = (flows.iter())
        .map(|flow| merged(json!({"forward": [0], "reverse": [1], "cc": "reno"}), flow.clone()))
        .collect();
    let links = json!([neck, {"delay_ms": 25, "jitter": jitter}]);
    serde_json::from_value(json!({"duration_s": SECONDS, "links": links, "flows": flows})).unwrap()
}

fn alone(link: Value, flow: Value) -> FlowOutcome {
    run(&dumbbell(link, &[flow])).unwrap().flows.remove(0)
}

fn transmissions(wiring: &Wiring) -> Vec<Transmission> {
    record::<Vec<u8>>(wiring, Vec::new(), &false.into()).unwrap().unwrap().transmissions
}

fn lossy(probability: f64) -> Value {
    json!({"loss": {
        "clock": "packet", "transitions": [[1]], "drop_probabilities": [probability], "initial": [1]
    }})
}

fn mbps(flow: &FlowOutcome) -> f64 {
    flow.delivered_bytes as f64 * 8e-6 / SECONDS
}

fn queue_ms(flow: &FlowOutcome) -> f64 {
    flow.queued_ms / flow.arrived_segments as f64
}

#[track_caller]
fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!((value / expected - 1.0).abs() <= tolerance, "{value} is not near {expected}");
}

#[test]
fn reno_and_cubic_fill_a_link_with_a_buffer_of_one_bdp() {
    let [reno, cubic] = ["reno", "cubic"].map(|cc| alone(json!({}), json!({"cc": cc})));
    assert_near(mbps(&reno), FULL_MBPS, 0.02);
    assert_near(mbps(&cubic), FULL_MBPS, 0.02);
    // Reno's sawtooth spans the whole buffer; CUBIC backs off less and lingers near the top.
    assert_near(queue_ms(&reno), 28.0, 0.15);
    assert!(queue_ms(&cubic) > 36.0);
}

#[test]
fn reno_gets_three_quarters_of_a_link_with_almost_no_buffer() {
    let flow = alone(json!({"buffer_packets": 3}), json!({"stack": {"pacing": true}}));
    assert_near(mbps(&flow), 0.77 * FULL_MBPS, 0.06);
}

#[test]
fn reno_follows_the_square_root_law() {
    let link = merged(lossy(0.002), json!({"rate_mbps": 1000}));
    let mathis_mbps = 1448.0 * 8e-6 / 0.05 * (1.5 / 0.002_f64).sqrt();
    assert_near(mbps(&alone(link, json!({}))), mathis_mbps, 0.15);
}

#[test]
fn a_fractional_flow_gets_the_root_of_its_fraction() {
    let link = merged(lossy(0.002), json!({"rate_mbps": 1000}));
    let mut wiring = dumbbell(link, &[json!({}), json!({"cc_options": {"divisor": 4}})]);
    (wiring.warmup_s, wiring.duration_s) = (60.0, 600.0);
    let flows = run(&wiring).unwrap().flows;
    assert_near(mbps(&flows[1]) / mbps(&flows[0]), 0.5, 0.1);
}

#[test]
fn bbr_ignores_random_loss_and_keeps_the_queue_short() {
    let flow = alone(merged(lossy(0.01), json!({"buffer_packets": 500})), json!({"cc": "bbr"}));
    assert!(mbps(&flow) > 0.93 * FULL_MBPS && queue_ms(&flow) < 10.0, "{flow:?}");
}

#[test]
fn pert_backs_off_before_the_buffer_fills() {
    for cc in ["pert", "pert-pi"] {
        let mut wiring = dumbbell(json!({"buffer_packets": 200}), &vec![json!({"cc": cc}); 2]);
        wiring.warmup_s = 30.0;
        wiring.duration_s += 30.0;
        // What PERT/PI gets varies from half to most of the link with the seed.
        let seeds = (0..8).map(|seed| run(&Wiring { seed, ..wiring.clone() }).unwrap().flows);
        let flows: Vec<_> = seeds.flatten().collect();
        assert!(flows.iter().map(mbps).sum::<f64>() / 8.0 > 0.65 * FULL_MBPS, "{cc}: {flows:?}");
        assert!(queue_ms(&flows[0]) < 15.0 && flows[0].congestion_losses == 0, "{cc}: {flows:?}");
    }
}

#[test]
fn pert_does_not_take_the_delayed_ack_timer_for_a_queue() {
    let stack = json!({"quick_acks": false, "offload": false, "initial_window": 1});
    assert!(mbps(&alone(json!({}), json!({"cc": "pert", "stack": stack}))) > 0.7 * FULL_MBPS);
}

#[test]
fn a_window_or_an_application_sets_the_rate() {
    let windowed = alone(json!({}), json!({"window_bytes": 14_480}));
    assert_near(mbps(&windowed), 14_480.0 * 8e-6 / 0.0522, 0.04);
    assert_near(mbps(&alone(json!({}), json!({"app_mbps": 3}))), 3.0, 0.01);
}

#[test]
fn a_policer_sets_the_rate_without_a_queue() {
    let link = json!({"rate_mbps": 100, "policer": {"rate_mbps": 3, "burst_bytes": 60_000}});
    let flow = alone(link, json!({"cc": "cubic"}));
    assert_near(mbps(&flow), 2.9, 0.05);
    assert!(flow.policer_losses > 0 && flow.congestion_losses == 0 && queue_ms(&flow) < 1.0);
}

#[test]
fn codel_and_red_keep_a_deep_buffer_short() {
    let delay = |aqm| queue_ms(&alone(json!({"buffer_packets": 200, "aqm": aqm}), json!({})));
    assert!(delay("droptail") > 100.0 && delay("red") < 50.0 && delay("codel") < 10.0);
}

#[test]
fn ecn_marks_take_the_place_of_drops() {
    let link = json!({"buffer_packets": 300, "aqm": "red", "ecn": true});
    let flow = alone(link, json!({"cc": "cubic", "stack": {"ecn": true}}));
    assert!(flow.ce_marked_segments > 0 && flow.recoveries > 0 && queue_ms(&flow) < 80.0);
    assert_eq!(flow.retransmitted_segments, 0);
}

#[test]
fn classes_share_a_link_by_their_weights() {
    let flows = [json!({}), json!({"traffic_class": 1})];
    let outcome = run(&dumbbell(json!({"class_weights": [3, 1]}), &flows)).unwrap();
    assert_near(mbps(&outcome.flows[0]) / mbps(&outcome.flows[1]), 3.0, 0.05);
}

#[test]
fn an_on_off_source_sends_at_its_mean_rate() {
    for shape in [json!(null), json!(2.5)] {
        let mut wiring = dumbbell(json!({}), &[]);
        let source = json!({
            "forward": [0], "rate_mbps": 8, "mean_on_s": 0.01, "mean_off_s": 0.03,
            "pareto_shape": shape, "packet_bytes": 1000, "traffic_class": 0
        });
        wiring.sources.push(serde_json::from_value(source).unwrap());
        assert_near(run(&wiring).unwrap().links[0].sent_bytes as f64 * 8e-6 / SECONDS, 2.0, 0.08);
    }
}

#[test]
fn timed_bursts_lose_their_share_of_a_steady_flow() {
    let chain = json!({
        "clock": "time", "transitions": [[0, 20], [180, 0]],
        "drop_probabilities": [0, 0.2], "initial": [0.9, 0.1]
    });
    let flow = alone(json!({"loss": chain}), json!({"cc": "bbr"}));
    assert_near(flow.systemic_losses as f64 / flow.sent_segments as f64, 0.02, 0.15);
}

#[test]
fn rack_repairs_lost_retransmissions_where_sack_alone_times_out() {
    let timeouts = |method| alone(lossy(0.03), json!({"stack": {"recovery": method}})).timeouts;
    assert!(timeouts("sack") > 5 * timeouts("rack").max(1));
}

#[test]
fn rack_learns_to_wait_for_reordered_segments() {
    let link = json!({"reordering": {"probability": 0.01, "delay_ms": 8}});
    let [rack, sack] =
        ["rack", "sack"].map(|method| alone(link.clone(), json!({"stack": {"recovery": method}})));
    assert!(rack.reordered_segments > 400 && rack.duplicate_segments < 20, "{rack:?}");
    assert!(mbps(&rack) > 0.95 * FULL_MBPS && mbps(&sack) < 0.7 * FULL_MBPS);
}

#[test]
fn slow_start_doubles_the_flight_in_each_round_trip() {
    let flow = json!({"size_bytes": 150 * 1448});
    let sent = transmissions(&dumbbell(json!({"rate_mbps": 1000, "buffer_packets": 200}), &[flow]));
    let in_round = |round| sent.iter().filter(|each| each.sent_ns / 50_000_000 == round).count();
    assert_eq!([1, 2, 3, 4].map(in_round), [10, 20, 40, 80]);
}

#[test]
fn timeouts_back_off_on_a_dead_link() {
    let sent = transmissions(&dumbbell(lossy(1.0), &[json!({"stack": {"recovery": "sack"}})]));
    assert!(sent.iter().all(|each| each.fate == Err(Cause::Systemic)));
    let resent_ns: Vec<_> =
        sent.iter().filter(|each| each.resent).map(|each| each.sent_ns).collect();
    let gaps_ns: Vec<_> = resent_ns.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(gaps_ns.len() > 4 && gaps_ns.windows(2).all(|pair| pair[1] == 2 * pair[0]));
}

#[test]
fn a_scaled_path_behaves_like_the_real_one() {
    for cc in ["reno", "cubic"] {
        let at = |scale: f64| {
            let link = json!({"rate_mbps": 96.0 / scale, "buffer_packets": (400.0 / scale) as u32});
            alone(link, json!({"cc": cc, "scale": scale}))
        };
        let (real, scaled) = (at(1.0), at(8.0));
        assert_near(8.0 * mbps(&scaled), mbps(&real), 0.03);
        assert_near(queue_ms(&scaled), queue_ms(&real), 0.2);
    }
}

/// Whatever befalls its packets and its ACKs, a finite flow delivers everything exactly once.
#[test]
fn every_byte_arrives_on_any_path() {
    let mut dice = fastrand::Rng::with_seed(7);
    let controls = pathlens_sim::congestion::names();
    for seed in 0..300 {
        let hazards = json!({
            "aqm": dice.choice(["droptail", "red", "codel"]), "ecn": dice.bool(),
            "buffer_packets": dice.u32(1..60),
            "reordering": {"probability": 0.1 * dice.f64(), "delay_ms": 400.0 * dice.f64().powi(3)},
        });
        let stack = json!({
            "recovery": dice.choice(["rack", "sack"]), "byte_window": dice.bool(),
            "offload": dice.bool(), "pacing": dice.bool(), "ecn": dice.bool(),
            "ack_every": dice.u32(1..5), "quick_acks": dice.bool(),
        });
        let flow = json!({
            "cc": dice.choice(&controls), "stack": stack, "size_bytes": 300 * 1448,
            "window_bytes": dice.bool().then(|| dice.u32(1448..50_000)),
            "app_mbps": dice.bool().then(|| 0.1 + 10.0 * dice.f64()),
        });
        let mut wiring = dumbbell(merged(hazards, lossy(0.15 * dice.f64())), &[flow]);
        wiring.links[1].loss = wiring.links[0].loss.clone();
        wiring.links[1].reordering = wiring.links[0].reordering;
        (wiring.seed, wiring.duration_s) = (seed, 3600.0);
        let flow = run(&wiring).unwrap().flows.remove(0);
        let lost = flow.congestion_losses + flow.systemic_losses;
        assert!(flow.finished_s.is_some(), "{wiring:?}");
        assert_eq!(flow.delivered_bytes, 300 * 1448);
        assert_eq!(flow.sent_segments, flow.arrived_segments + lost);
        assert_eq!(flow.sent_segments, 300 + flow.retransmitted_segments);
    }
}

#[test]
fn the_seed_alone_decides_the_outcome() {
    let seeded = |seed| Wiring { seed, duration_s: 5.0, ..dumbbell(lossy(0.01), &[json!({})]) };
    let wirings = [1, 2, 1, 3].map(seeded);
    let in_turn: Vec<Outcome> = wirings.iter().map(|wiring| run(wiring).unwrap()).collect();
    assert_eq!(run_all(&wirings, 3, &false.into()).unwrap(), in_turn);
    assert!(in_turn[0] == in_turn[2] && in_turn[0] != in_turn[1]);
}

#[test]
fn impossible_scenarios_are_refused_with_the_reason() {
    let cases = [
        (json!({"rate_mbps": 0}), json!({}), "link 0: the rate"),
        (json!({"rate_mbps": null}), json!({}), "flow 0: nothing limits it"),
        (lossy(1.5), json!({}), "probabilities must be 0 to 1"),
        (json!({}), json!({"forward": [9]}), "flow 0: its route"),
        (json!({}), json!({"window_bytes": 100}), "the window must hold a segment"),
        (json!({}), json!({"cc": "nonesuch"}), "use reno, cubic"),
        (json!({}), json!({"cc_options": {"divider": 2}}), "reno has no option"),
    ];
    for (link, flow, reason) in cases {
        let error = run(&dumbbell(link, &[flow])).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}
