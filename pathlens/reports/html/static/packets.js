// What is in view, for Wireshark: its events, their frames, and a display filter.
"use strict";

const Packets = (() => {
  const MOST_FRAMES = 200;
  const MOST_ROWS = 50;
  // "Next event" shows this share of the whole time, unless the reader has zoomed in further.
  const EVENT_VIEW_SHARE = 1 / 50;
  const COUNT = new Intl.NumberFormat("en").format;

  const log = Data.events;
  if (!log) return null;
  const senders = log.senders.map(([flow, set, , src, srcPort, dst, dstPort]) => ({
    flow,
    file: log.files[set],
    ends: [[src, srcPort], [dst, dstPort]],
  }));
  const frames = unpacked(log.frame);
  const events = unpacked(log.time_s).map((time, index) => ({
    time,
    frame: frames[index],
    kind: log.kinds[log.kind[index]],
    ...senders[log.sender[index]],
  }));
  // Frames of known time, as { x, frames }. Charts add theirs.
  const landmarks = [{ x: events.map((it) => it.time), frames }];

  function epoch(seconds) {
    const ns = BigInt(Data.origin_ns) + BigInt(Math.round(Math.max(seconds, 0) * 1e9));
    return `${ns / 10n ** 9n}.${String(ns % 10n ** 9n).padStart(9, "0")}`.replace(/\.?0+$/, "");
  }

  // After a step of the capture's clock its times are not the file's, so frames stand in.
  function during(from, until) {
    if (!Data.is_clock_stepped) {
      return [`frame.time_epoch >= ${epoch(from)}`, `frame.time_epoch <= ${epoch(until)}`];
    }
    let [first, last] = [1, Infinity];
    for (const { x, frames } of landmarks) {
      frames.forEach((frame, index) => {
        if (frame && x[index] < from) first = Math.max(first, frame);
        if (frame && x[index] > until) last = Math.min(last, frame);
      });
    }
    return [`frame.number >= ${first}`, ...(last < Infinity ? [`frame.number <= ${last}`] : [])];
  }

  // For the selection, between two times if they are given.
  function filter(...times) {
    const each = [...new Set(View.selection?.connections.map(Ends.displayFilter))];
    const any = each.length > 1 ? [`(${each.map((it) => `(${it})`).join(" || ")})`] : each;
    return [...any, ...(times.length ? during(...times) : [])].join(" && ");
  }

  function frameFilter(numbers) {
    const distinct = [...new Set(numbers)].filter(Boolean).sort((a, b) => a - b);
    if (distinct.length < 2) return distinct.length ? `frame.number == ${distinct[0]}` : null;
    return `frame.number in {${distinct.slice(0, MOST_FRAMES).join(", ")}}`;
  }

  const named = (kind, count) => kind.replace("(s)", count === 1 ? "" : "s");
  const inFile = (file) => (file ? ` in ${file}` : "");
  const counted = ([kind, own]) => `${COUNT(own.length)} ${named(kind, own.length)}`;

  // Each file counts its frames from 1, so each has a filter of its own.
  const kindRows = ([kind, own]) =>
    [...new Set(own.map((it) => it.file))].map((file) => kindRow(kind, own.filter((it) => it.file === file), file));

  function kindRow(kind, own, file) {
    const wanted = Data.has_frames && frameFilter(own.map((it) => it.frame));
    const isCut = new Set(own.map((it) => it.frame)).size > MOST_FRAMES;
    const what = element("div", {}, element("b", {}, counted([kind, own])), inFile(file));
    if (isCut) what.append(element("span", { className: "note" }, ` (the first ${MOST_FRAMES} frames)`));
    const why = Data.has_frames ? "They never reached the capture point." : "";
    return element("li", {}, what, wanted ? copyable(wanted) : element("p", { className: "note" }, why));
  }

  function eventRow({ time, kind, frame, file, flow, ends }) {
    const onclick = () => {
      View.zoomAround(time, 4);
      panel.querySelector("summary").focus({ preventScroll: true });
    };
    const cells = [
      element("button", { className: "link", onclick }, `${time.toFixed(6)} s`),
      named(kind, 1),
      frame ? `frame ${frame}${inFile(file)}` : "no frame",
      flow in Data.flows ? flowChip(flow) : ends.map(Ends.name).join(" → "),
    ];
    return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
  }

  function details(found, kinds, isThinned) {
    const parts = [element("ul", { className: "findings" }, ...kinds.flatMap(kindRows))];
    if (isThinned) {
      const times = `--from ${View.start.toFixed(6)} --until ${View.end.toFixed(6)}`;
      const note = "There were too many to keep. This lists every loss and reordering in view:";
      parts.push(element("p", { className: "note" }, note));
      parts.push(copyable(`pathlens flows ${Data.input} --events ${times}`));
    }
    const rows = element("table", {}, ...found.slice(0, MOST_ROWS).map(eventRow));
    parts.push(element("div", { className: "scrolls" }, rows));
    const more = `And ${COUNT(found.length - MOST_ROWS)} more: zoom in, or select a flow.`;
    if (found.length > MOST_ROWS) parts.push(element("p", { className: "note" }, more));
    return parts;
  }

  function update() {
    const isTimeless = View.selection && View.isWhole;
    const wanted = isTimeless ? filter() : filter(View.start, View.end);
    document.querySelector("#view-filter code").textContent = wanted;
    const found = events.filter((it) => (isTimeless || View.includes(it.time)) && View.covers(it.ends));
    const kinds = log.kinds
      .map((kind) => [kind, found.filter((it) => it.kind === kind)])
      .filter(([, own]) => own.length);
    const isThinned = log.thinned_from_s.some((it) => it <= View.end && it + log.stretch_s >= View.start);
    const counts = kinds.map(counted).join(", ");
    const none = isThinned ? "none were kept" : "none";
    panel.querySelector("summary").textContent =
      `Events in view: ${isThinned && counts ? "at least " : ""}${counts || none}`;
    panel.lastChild.replaceChildren(...(panel.open ? details(found, kinds, isThinned) : []));
  }

  // The first beyond the view, and after the last the first again.
  function nextEvent() {
    const own = events.filter((it) => View.covers(it.ends));
    const whole = Data.span[1] - Data.span[0];
    const width = Math.min(View.width, EVENT_VIEW_SHARE * whole);
    const after = width < View.width * 0.99 ? View.start : View.end;
    const next = own.find((it) => it.time > after) ?? own[0];
    if (next) View.zoomTo(next.time - width / 4, next.time + (3 * width) / 4);
  }

  const panel = document.getElementById("packets");
  if (panel) {
    View.whenChanged(update);
    panel.addEventListener("toggle", update);
    Object.assign(document.getElementById("next-event"), { onclick: nextEvent, hidden: !events.length });
  }
  return { filter, frameFilter, landmarks };
})();
