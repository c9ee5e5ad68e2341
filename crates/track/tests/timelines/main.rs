//! The tracker's behaviour, as short timelines. `script` explains how to read them.

mod at_receiver;
mod at_sender;
mod both_ends;
mod connections;
mod datagrams;
mod delays;
mod dialogues;
mod hostile;
mod hosts;
mod outcomes;
mod quic;
mod script;
mod waits;
