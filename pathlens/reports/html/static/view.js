// What the reader looks at: one stretch of time for all charts, and perhaps a selection of traffic.
// Text from inputs only ever becomes `textContent`.
"use strict";

const Data = JSON.parse(document.getElementById("data").textContent);

// The inverse of `packed` in script_data.py.
function unpacked({ scale, steps }) {
  let sum = 0;
  return steps.map((step) => (step === null ? NaN : (sum += step) / scale));
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const copyable = (text) =>
  element(
    "div",
    { className: "copyable" },
    element("code", {}, text),
    element("button", { className: "copy" }, "Copy"),
  );

function flowChip(id) {
  const chip = element("span", { className: "flow" }, Data.flows[id]?.name ?? `#${id}`);
  chip.style.borderColor = Data.flows[id]?.colour ?? "";
  return chip;
}

const View = (() => {
  const ZOOM_STEP = 2;
  const NARROWEST_S = 1e-5;
  const MARGIN_SHARE = 0.04;

  const listeners = [];
  const view = {
    start: Data.span[0],
    end: Data.span[1],
    // Whether all of what is selected is in view, so that its filter needs no times.
    isWhole: true,
    // Null, or a `name`, the `connections` that it covers, and the ids of any `flows` it names.
    selection: null,
    get width() {
      return view.end - view.start;
    },
    includes: (time) => time >= view.start && time <= view.end,
    seconds: (time) => time.toFixed(Math.min(Math.max(0, Math.ceil(3 - Math.log10(view.width))), 9)),
    covers: (ends) => view.selection?.connections.some((it) => Ends.include(ends, it.ends)) ?? true,
    whenChanged(listener) {
      listeners.push(listener);
      listener();
    },
  };
  const changed = () => listeners.forEach((listener) => listener());

  view.zoomTo = (from, until, isWhole = false) => {
    const [first, last] = Data.reach;
    const width = Math.min(Math.max(until - from, NARROWEST_S), last - first);
    const start = Math.min(Math.max((from + until - width) / 2, first), last - width);
    Object.assign(view, { start, end: start + width, isWhole });
    changed();
  };
  view.zoomAround = (time, factor) =>
    view.zoomTo(time - view.width / factor / 2, time + view.width / factor / 2);
  view.zoomOut = () => view.zoomTo(...Data.span, true);

  const pan = (share) => view.zoomTo(view.start + share * view.width, view.end + share * view.width);
  const MOVES = {
    in: () => view.zoomAround(view.start + view.width / 2, ZOOM_STEP),
    out: () => view.zoomAround(view.start + view.width / 2, 1 / ZOOM_STEP),
    earlier: () => pan(-0.5),
    later: () => pan(0.5),
    all: view.zoomOut,
  };

  function selectFlows(flows) {
    const connections = flows.map((id) => Data.flows[id]);
    const name = connections.map((it) => it.name).join(" ");
    view.selection = flows.length ? { name, connections, flows } : null;
  }

  // Of the siblings that are `.one-of`, it alone is shown.
  function reveal(id) {
    const shown = document.getElementById(id);
    if (!shown) return null;
    for (const each of shown.parentElement.querySelectorAll(":scope > .one-of")) {
      each.hidden = each !== shown;
    }
    for (const tab of shown.parentElement.querySelectorAll("[data-reveal]")) {
      tab.ariaPressed = tab.dataset.reveal === id;
    }
    dispatchEvent(new Event("revealed"));
    return shown;
  }

  // Follows one of the links of links.py. A `span` is all of the selection, and a `zoom` a part.
  view.show = ({ name, ends, protocol, flows, span, zoom, reveal: id }) => {
    if (ends) view.selection = { name, connections: [{ ends, protocol }], flows };
    else selectFlows(flows);
    const drawn = Object.keys(Data.flows).find(
      (flow) => view.shows(+flow) && document.getElementById(`sequence-${flow}`),
    );
    if (drawn) reveal(`sequence-${drawn}`);
    const margin = span && MARGIN_SHARE * (span[1] - span[0]);
    if (span) view.zoomTo(span[0] - margin, span[1] + margin, true);
    else if (zoom) view.zoomTo(...zoom);
    else changed();
    const shown = id && (reveal(id) ?? document.getElementById("time"));
    shown?.scrollIntoView({ block: "nearest" });
    (shown?.querySelector(".plot") ?? shown)?.focus({ preventScroll: true });
  };

  view.shows = (flow) =>
    view.selection?.flows?.includes(flow) ?? (flow in Data.flows && view.covers(Data.flows[flow].ends));

  function toggle(flow) {
    const flows = (view.selection?.flows ?? []).filter((it) => it in Data.flows);
    view.show({ flows: flows.includes(flow) ? flows.filter((it) => it !== flow) : [...flows, flow] });
  }

  async function copy(button) {
    const code = button.parentElement.querySelector("code");
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  }

  const ACTIONS = {
    "[data-move]": ({ dataset }) => MOVES[dataset.move](),
    "[data-show]": ({ dataset }) => view.show(JSON.parse(dataset.show)),
    "[data-toggle]": ({ dataset }) => toggle(+dataset.toggle),
    "[data-reveal]": ({ dataset }) => reveal(dataset.reveal),
    "#selected": () => ((view.selection = null), changed()),
    ".copy": copy,
  };
  document.addEventListener("click", ({ target }) => {
    for (const [wanted, act] of Object.entries(ACTIONS)) {
      if (target.closest(wanted)) act(target.closest(wanted));
    }
  });

  const bar = document.getElementById("view");
  if (bar) {
    view.whenChanged(() => {
      const selected = bar.querySelector("#selected");
      bar.querySelector("#in-view").textContent = `${view.seconds(view.start)} to ${view.seconds(view.end)} s`;
      selected.hidden = !view.selection;
      selected.textContent = view.selection?.name;
      for (const entry of document.querySelectorAll("[data-toggle]")) {
        entry.ariaPressed = Boolean(view.selection && view.shows(+entry.dataset.toggle));
      }
    });
    // What is scrolled to must not end up beneath the bar.
    new ResizeObserver(() => {
      document.documentElement.style.scrollPaddingTop = `${bar.offsetHeight + 8}px`;
    }).observe(bar);
  }

  // A table that is wider than the screen says so.
  const widths = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      const box = target.closest(".scrolls");
      box.classList.toggle("overflows", box.scrollWidth > box.clientWidth + 1);
    }
  });
  document.querySelectorAll(".scrolls, .scrolls > table").forEach((it) => widths.observe(it));

  return view;
})();
