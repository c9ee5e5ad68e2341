//! The rules that decide a segment's fate. Their numbers are stored, so new ones go at the end.

macro_rules! rules {
    ($($rule:ident $name:literal $meaning:literal)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Rule {
            #[default]
            $(#[doc = $meaning] $rule,)*
        }

        impl Rule {
            /// Each rule with its name and meaning, in the order of their numbers.
            pub const ALL: &[(Rule, &str, &str)] = &[$((Rule::$rule, $name, $meaning),)*];
        }
    };
}

rules! {
    Undecided "undecided" "The capture does not show what became of it."
    Acknowledged "acknowledged" "An ACK or a SACK block covered it."
    Arrived "arrived" "It was captured at the receiver."
    Replaced "replaced" "Its data was resent, and nothing shows that this copy arrived."
    Dsack "dsack" "The receiver reported the data twice (RFC 2883)."
    Eifel "eifel" "The ACK echoed the timestamp of an earlier copy (RFC 3522)."
    AckedTooSoon "acked-too-soon" "The data was acknowledged before this copy could have arrived."
    AckJump "ack-jump" "Without SACK, filling an earlier hole acknowledged this data too."
    SackOrder "sack-order" "The receiver reported later data first, yet this arrived."
    TimestampOrder "timestamp-order" "TSval shows whether the packet that filled a hole was sent before or after those beyond it."
    IpIdOrder "ip-id-order" "The IP id shows whether the packet that filled a hole was sent before or after those beyond it."
    Timing "timing" "With no better evidence: a hole filled within a round trip was reordering, a later one loss."
    IpIdGap "ip-id-gap" "The sender's IP id counter skipped a packet that no hole explains."
    SkippedResend "skipped-resend" "Later holes were refilled first, so this one's first resend was lost."
    CaptureDrop "capture-drop" "It was acknowledged but never captured."
    NeverFilled "never-filled" "Later data arrived, and this never did."
    SequenceNumber "sequence-number" "The datagrams' own counter shows it."
    PawsDiscard "refused" "It arrived after a later resend, and the receiver refused its old timestamp (RFC 7323, PAWS)."
    AckCount "ack-count" "Without SACK, too few duplicate ACKs came for every needless copy to have arrived."
    BothEnds "both-ends" "The sender's capture was matched with the receiver's."
    PassedOver "passed-over" "No ACK covered its packet number, and ACKs covered those around it or its data was resent."
}

impl Rule {
    pub fn from_number(number: u8) -> Self {
        Self::ALL.get(usize::from(number)).map_or(Self::Undecided, |entry| entry.0)
    }
}
