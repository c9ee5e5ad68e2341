//! What a sender's IPv4 ids reveal. Most count upward, which gives the order of sending. Linux
//! counts each connection's wire segments, which also gives the number that went missing.

/// A larger step is not a counter moving forward.
const MAX_STEP: i16 = 1 << 14;
/// Random ids step forward a quarter of the time; a counter nearly always does.
const FORWARD_PER_OTHER_STEP: u32 = 4;
/// A counter that other connections share often skips for no reason; a private one does not.
const EXACT_PER_UNEXPLAINED_STEP: u32 = 1000;
const MIN_EXACT_STEPS: u32 = 8;
/// A shared counter skips in every silence, so a skip there is loss only after this much proof.
const EXACT_STEPS_TO_TRUST_SILENCE: u32 = 100;

#[derive(Debug, Default)]
pub struct IpIds {
    highest: Option<u16>,
    forward_steps: u32,
    other_steps: u32,
    exact_steps: u32,
    unexplained_steps: u32,
}

impl IpIds {
    /// The change in the number of missing ids: those that this one skips, or -1 if it is late.
    /// `is_newest` says that the sequence number shows it to be the latest sent.
    #[inline]
    pub fn observe(&mut self, id: u16, is_newest: bool) -> i32 {
        let Some(highest) = self.highest else {
            self.highest = Some(id);
            return 0;
        };
        let step = id.wrapping_sub(highest) as i16;
        let is_forward = (1..MAX_STEP).contains(&step);
        if is_newest {
            let tally = if is_forward { &mut self.forward_steps } else { &mut self.other_steps };
            *tally = tally.saturating_add(1);
        }
        if is_forward || (is_newest && !self.give_order()) {
            self.highest = Some(id);
        }
        if is_forward { i32::from(step) - 1 } else { -1 }
    }

    /// Notes new data whose id did or did not follow from its sequence number.
    #[inline]
    pub fn note_step(&mut self, is_exact: bool) {
        let tally = if is_exact { &mut self.exact_steps } else { &mut self.unexplained_steps };
        *tally = tally.saturating_add(1);
    }

    pub fn are_trusted_in_silence(&self) -> bool {
        self.exact_steps >= EXACT_STEPS_TO_TRUST_SILENCE && self.unexplained_steps == 0
    }

    pub fn give_order(&self) -> bool {
        self.forward_steps / FORWARD_PER_OTHER_STEP >= self.other_steps && self.forward_steps > 0
    }

    pub fn count_segments(&self) -> bool {
        self.exact_steps >= MIN_EXACT_STEPS && self.may_count_segments()
    }

    /// Whether nothing so far speaks against it.
    pub fn may_count_segments(&self) -> bool {
        self.give_order() && self.exact_steps / EXACT_PER_UNEXPLAINED_STEP >= self.unexplained_steps
    }
}
