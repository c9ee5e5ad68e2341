// A chart's values and frames at one time: under the pointer, or pinned by a click, a tap or a key.
"use strict";

const Readout = (() => {
  // As shares of the view: how near a point must be, and the least that an arrow key moves.
  const REACH = 1 / 80;
  const KEY_STEP = 1 / 60;
  const LONGEST_CLICK_PX = 5;
  const MOST_SPANS = 4;
  const ZOOM_STEP = 4;
  const NUMBER = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 }).format;

  const cursor = element("div", { className: "cursor" });
  const pinned = element("div", { id: "pinned", role: "status" });
  let pin = null;

  const isListed = (layer) => layer.label && !layer.isDimmed;

  function nearest({ x, x_end = x, y }, time) {
    let [best, least] = [[], REACH * View.width];
    x.forEach((from, index) => {
      const distance = Math.max(from - time, time - x_end[index], 0);
      if (distance < least && !Number.isNaN(y[index])) [best, least] = [[index], distance];
    });
    return best;
  }

  // The indices of a layer's elements at a time, and in a chart of rows at a height if it is given.
  function hits(chart, layer, time, height) {
    if (layer.kind === "steps") return [layer.x.findLastIndex((it) => it <= time)].filter((it) => it >= 0);
    const isOnRow = (index) =>
      !chart.rows.length || height === undefined || Math.round(layer.y[index]) === Math.round(height);
    if (layer.kind !== "spans") return nearest(layer, time).filter(isOnRow);
    const spans = [...layer.x.keys()].filter((it) => layer.x[it] <= time && time < layer.x_end[it]);
    return spans.filter(isOnRow).slice(0, chart.rows.length ? MOST_SPANS : 1);
  }

  function words(chart, layer, index) {
    const frame = Data.has_frames ? layer.frames?.[index] : undefined;
    if (layer.kind === "spans") {
      if (!chart.rows.length) return layer.label;
      const row = layer.ports ? `:${layer.ports[index]}` : chart.rows[Math.round(layer.y[index])];
      const frames = frame ? `, frames ${frame} to ${layer.last_frames[index]}` : "";
      return `${row} ${layer.label}, ${NUMBER(layer.x_end[index] - layer.x[index])} s${frames}`;
    }
    const where = frame === undefined ? "" : frame ? `, frame ${frame}` : ", not captured";
    if (chart.rows.length || (layer.kind === "ticks" && !layer.frames)) return layer.label + where;
    const value = layer.y[index] - (layer.kind === "bars" ? layer.base[index] : 0);
    return `${layer.label}: ${NUMBER(value)} ${chart.y_label}${where}`;
  }

  const hitsAt = (chart, time, height) =>
    chart.layers.filter(isListed).flatMap((layer) => hits(chart, layer, time, height).map((it) => [layer, it]));

  const lines = (chart, time, found) => [
    `${View.seconds(time)} s`,
    ...found.map(([layer, index]) => words(chart, layer, index)),
  ];

  // The frames that were hit, or else the time around.
  function filter(found, time) {
    const known = Data.has_frames ? found.filter(([layer, index]) => layer.frames?.[index]) : [];
    const waits = known
      .filter(([layer]) => layer.ports)
      .map(([{ ports, frames, last_frames }, it]) =>
        `tcp.port == ${ports[it]} && frame.number >= ${frames[it]} && frame.number <= ${last_frames[it]}`,
      );
    if (waits.length) return waits.length > 1 ? waits.map((it) => `(${it})`).join(" || ") : waits[0];
    const [bars, bar] = found.find(([layer]) => layer.kind === "bars") ?? [];
    const around = bars ? [bars.x[bar], bars.x_end[bar]] : [-1, 1].map((it) => time + it * REACH * View.width);
    return Packets.frameFilter(known.map(([layer, index]) => layer.frames[index])) ?? Packets.filter(...around);
  }

  function showPin() {
    if (pin && !View.includes(pin.time)) pin = null;
    if (!pin) return [cursor, pinned].forEach((it) => it.remove());
    const { box, chart, frame, time, height } = pin;
    const found = hitsAt(chart, time, height);
    const zoom = element("button", { onclick: () => (box.focus(), View.zoomAround(time, ZOOM_STEP)) }, "Zoom in here");
    pinned.replaceChildren(element("p", {}, lines(chart, time, found).join(" · "), " ", zoom));
    if (Packets) pinned.append(copyable(filter(found, time)));
    const file = box.closest("[data-file]")?.dataset.file;
    if (file) pinned.append(element("p", { className: "note" }, `Frames are counted in ${file}.`));
    cursor.style.left = `${frame.bbox.left + ((time - View.start) / View.width) * frame.bbox.width}px`;
    box.append(cursor);
    if (box.nextSibling !== pinned) box.after(pinned);
  }

  // The nearest element in view that is a step or more away. A span counts by its middle.
  function stepFrom(chart, time, direction) {
    const least = time === undefined ? 0 : KEY_STEP * View.width;
    const from = time ?? (direction > 0 ? View.start : View.end);
    let best = Infinity;
    for (const { x, x_end = x } of chart.layers.filter(isListed)) {
      x.forEach((start, index) => {
        const middle = (Math.max(start, View.start) + Math.min(x_end[index], View.end)) / 2;
        const isInView = start <= View.end && x_end[index] >= View.start;
        if (isInView && (middle - from) * direction >= least) best = Math.min(best, Math.abs(middle - from));
      });
    }
    return best < Infinity ? from + direction * best : from;
  }

  function attach(box, chart, { frame }) {
    const tip = document.getElementById("readout");
    const place = ({ clientX, clientY }) => {
      const { left, top } = box.getBoundingClientRect();
      return { time: frame.x_scale.invert(clientX - left), height: frame.y_scale.invert(clientY - top) };
    };
    const pinAt = (where) => {
      pin = where && { box, chart, frame, ...where };
      showPin();
    };
    const pinnedTime = () => (pin?.box === box ? pin.time : undefined);
    const zoom = (factor) => View.zoomAround(pinnedTime() ?? View.start + View.width / 2, factor);
    const KEYS = {
      ArrowRight: () => pinAt({ time: stepFrom(chart, pinnedTime(), 1) }),
      ArrowLeft: () => pinAt({ time: stepFrom(chart, pinnedTime(), -1) }),
      "+": () => zoom(ZOOM_STEP),
      "=": () => zoom(ZOOM_STEP),
      "-": () => zoom(1 / ZOOM_STEP),
      Escape: () => pinAt(null),
    };
    let pressedX = 0;

    box.addEventListener("pointermove", (event) => {
      const { time, height } = place(event);
      tip.hidden = !View.includes(time) || event.pointerType === "touch";
      tip.textContent = lines(chart, time, hitsAt(chart, time, height)).join("\n");
      const left = Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20);
      tip.style.translate = `${left}px ${event.clientY + 14}px`;
    });
    box.addEventListener("pointerleave", () => (tip.hidden = true));
    box.addEventListener("pointerdown", (event) => (pressedX = event.clientX), true);
    box.addEventListener("click", (event) => {
      if (Math.abs(event.clientX - pressedX) <= LONGEST_CLICK_PX) pinAt(place(event));
    });
    box.addEventListener("dblclick", () => (pinAt(null), View.zoomOut()));
    box.addEventListener("keydown", (event) => {
      if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      KEYS[event.key]();
    });
  }

  View.whenChanged(() => queueMicrotask(showPin));
  return { attach };
})();
