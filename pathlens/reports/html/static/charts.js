// Draws each `.plot` from the JSON inside it, which charts.py wrote.
"use strict";

(() => {
  const MOST_POINTS_SHOWN = 1500;
  const ZOOM_STEP = 2;
  const NARROWEST_S = 1e-5;
  const FONT = { font: "system-ui, sans-serif", font_size: "11px", color: "#57606a" };
  const NUMBER = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

  const [firstS, lastS] = JSON.parse(document.body.dataset.span);
  const time = { start: firstS, end: lastS };
  const zoomActions = [];
  const views = new Map();

  const GLYPHS = {
    line: (plot, layer, style) => plot.line(layer.x, layer.y, { ...style, line_width: layer.width }),
    dashed: (plot, layer, style) =>
      plot.line(layer.x, layer.y, { ...style, line_width: layer.width, line_dash: [5, 3] }),
    dots: (plot, layer, style) =>
      plot.scatter(layer.x, layer.y, { ...style, marker: layer.marker, size: 6, line_width: 1.3 }),
    stems: (plot, layer, style) =>
      plot.segment(layer.x, layer.base, layer.x, layer.y, { ...style, line_width: 2 }),
    rug: (plot, layer, style) => plot.segment(layer.x, layer.base, layer.x, layer.y, style),
    spans: (plot, layer, style) =>
      plot.quad(layer.x, layer.x_end, layer.base, layer.y, { ...style, line_color: null }),
    band(plot, layer, style) {
      const runs = unbrokenRuns(layer.y);
      const outline = (upper, lower) =>
        runs.map(([from, to]) => [...upper.slice(from, to), ...lower.slice(from, to).reverse()]);
      const [xs, ys] = [outline(layer.x, layer.x), outline(layer.y, layer.base)];
      plot.patches(xs, ys, { ...style, line_width: 0.6 });
    },
    trail(plot, layer, style) {
      GLYPHS.line(plot, layer, style);
      let points = null;
      whenZoomed(() => {
        const areFew = layer.x.filter(isInView).length <= MOST_POINTS_SHOWN;
        if (areFew) points ??= plot.scatter(layer.x, layer.y, { ...style, size: 3.5 });
        if (points) points.visible = areFew;
      });
    },
  };

  function unbrokenRuns(values) {
    const runs = [];
    values.forEach((value, index) => {
      if (Number.isNaN(value)) return;
      if (runs.at(-1)?.[1] === index) runs.at(-1)[1] += 1;
      else runs.push([index, index + 1]);
    });
    return runs;
  }

  const isInView = (x) => x >= time.start && x <= time.end;

  function whenZoomed(action) {
    zoomActions.push(action);
    action();
  }

  // With the neighbours of what is in view, so that a line which only passes through is kept.
  function extent(layers, keys, isShown = () => true) {
    let [low, high] = [Infinity, -Infinity];
    for (const layer of layers) {
      for (const key of keys) {
        layer[key]?.forEach((value, index) => {
          if (Number.isNaN(value) || !isShown(layer, index)) return;
          [low, high] = [Math.min(low, value), Math.max(high, value)];
        });
      }
    }
    return [low, high];
  }

  function touchesView({ kind, x }, index) {
    if (kind === "dots" || kind === "stems") return isInView(x[index]);
    return (x[index + 1] ?? x[index]) >= time.start && (x[index - 1] ?? x[index]) <= time.end;
  }

  function padded([low, high], scale) {
    if (low > high) return { start: 0, end: 1 };
    if (scale === "log") return { start: low / 1.3, end: high * 1.3 };
    if (scale === "floor") return { start: Math.min(low, 0), end: high * 1.06 || 1 };
    const margin = (high - low) * 0.05 || Math.abs(high) * 0.05 || 1;
    return { start: low - margin, end: high + margin };
  }

  function ranges({ layers, scale, rows, x_label }) {
    const y = new Bokeh.Range1d({ start: rows.length - 0.5, end: -0.5 });
    if (x_label !== null) {
      y.setv(padded(extent(layers, ["y", "base"]), scale));
      const x = padded(extent(layers, ["x"]), scale === "log" ? scale : "fit");
      return { x_range: new Bokeh.Range1d(x), y_range: y };
    }
    if (!rows.length) {
      whenZoomed(() => y.setv(padded(extent(layers, ["y", "base"], touchesView), scale)));
    }
    const x = new Bokeh.Range1d(time);
    whenZoomed(() => x.setv(time));
    x.change.connect(() => {
      if (x.start !== time.start || x.end !== time.end) zoomTo(x.start, x.end);
    });
    return { x_range: x, y_range: y };
  }

  function styleAxes(plot, { layers, rows, scale, x_label }) {
    for (const axis of [...plot.xaxes, ...plot.yaxes]) {
      for (const [name, value] of Object.entries(FONT)) {
        axis.setv({ [`major_label_text_${name}`]: value, [`axis_label_text_${name}`]: value });
      }
      axis.setv({
        axis_label_text_font_style: "normal",
        axis_line_color: "#c9d1d9",
        major_tick_line_color: "#c9d1d9",
        major_tick_in: 0,
        minor_tick_line_color: null,
      });
      if (scale !== "log") axis.formatter = new Bokeh.BasicTickFormatter({ use_scientific: false });
    }
    for (const grid of [...plot.xgrids, ...plot.ygrids]) grid.grid_line_color = "#eef1f4";
    if (x_label === null) {
      plot.xaxes[0].formatter.doFormat = (ticks) => ticks.map((it) => `${+it.toFixed(6)} s`);
    }
    plot.yaxes[0].ticker.desired_num_ticks = 4;
    if (layers.every(({ kind }) => kind === "stems")) plot.yaxes[0].ticker.min_interval = 1;
    if (rows.length) {
      plot.yaxes[0].setv({
        ticker: new Bokeh.FixedTicker({ ticks: [...rows.keys()] }),
        major_label_overrides: new Map(rows.entries()),
      });
      plot.ygrids[0].visible = false;
    }
  }

  function build(chart) {
    const axisType = chart.scale === "log" ? "log" : "linear";
    const plot = Bokeh.Plotting.figure({
      ...ranges(chart),
      x_axis_type: axisType,
      y_axis_type: axisType,
      x_axis_label: chart.x_label ?? "",
      y_axis_label: chart.y_label,
      sizing_mode: "stretch_both",
      tools: [],
      toolbar_location: null,
      outline_line_color: null,
      // One width for every y axis keeps the time axes in line.
      min_border_left: 62,
      min_border_right: 18,
    });
    styleAxes(plot, chart);
    for (const layer of chart.layers) {
      GLYPHS[layer.kind](plot, layer, { color: layer.colour, alpha: layer.opacity });
    }
    // On a touch screen, dragging has to scroll the page; the buttons zoom there.
    if (chart.x_label === null && matchMedia("(pointer: fine)").matches) {
      plot.add_tools(new Bokeh.BoxZoomTool({ dimensions: "width" }));
    }
    return plot;
  }

  function nearestIndex(layer, x, y, reach) {
    let [best, bestDistance] = [-1, reach];
    layer.x.forEach((at, index) => {
      const isOnSpan = layer.kind === "spans" && at <= x && x <= layer.x_end[index];
      if (isOnSpan && layer.base[index] <= y && y <= layer.y[index]) best = index;
      if (layer.kind === "spans" || Number.isNaN(layer.y[index])) return;
      if (Math.abs(at - x) < bestDistance) [best, bestDistance] = [index, Math.abs(at - x)];
    });
    return best;
  }

  function readout(chart, x, y) {
    const width = time.end - time.start;
    const lines = chart.layers.flatMap((layer) => {
      const index = layer.label ? nearestIndex(layer, x, y, width / 100) : -1;
      if (index < 0) return [];
      if (layer.kind === "spans" || layer.kind === "rug") return [layer.label];
      if (layer.frames) return [`${layer.label}: frame ${layer.frames[index] || "not captured"}`];
      const value = layer.y[index] - (layer.kind === "stems" ? layer.base[index] : 0);
      return [`${layer.label}: ${NUMBER.format(value)} ${chart.y_label}`];
    });
    const decimals = Math.max(0, Math.ceil(3 - Math.log10(width)));
    return [`${x.toFixed(decimals)} s`, ...lines].join("\n");
  }

  function followPointer(element, chart, view) {
    const tip = document.getElementById("readout");
    element.addEventListener("pointermove", (event) => {
      const box = element.getBoundingClientRect();
      const x = view.frame.x_scale.invert(event.clientX - box.left);
      const y = view.frame.y_scale.invert(event.clientY - box.top);
      tip.hidden = !isInView(x);
      tip.textContent = readout(chart, x, y);
      const left = Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20);
      tip.style.translate = `${left}px ${event.clientY + 14}px`;
    });
    element.addEventListener("pointerleave", () => (tip.hidden = true));
    element.addEventListener("dblclick", () => zoomTo(firstS, lastS));
  }

  async function draw(element) {
    const chart = JSON.parse(element.querySelector("script").textContent);
    for (const layer of chart.layers) {
      for (const key of ["y", "base"]) layer[key] = layer[key]?.map((value) => value ?? NaN);
    }
    const view = await Bokeh.Plotting.show(build(chart), element);
    views.set(element, view);
    if (chart.x_label === null) followPointer(element, chart, view);
  }

  function zoomTo(fromS, untilS) {
    const width = Math.min(Math.max(untilS - fromS, NARROWEST_S), lastS - firstS);
    const start = Math.min(Math.max(fromS, firstS), lastS - width);
    Object.assign(time, { start, end: start + width });
    for (const action of zoomActions) action();
  }

  function moveView(scale, shift) {
    const width = time.end - time.start;
    const centre = time.start + width * (0.5 + shift);
    zoomTo(centre - (width * scale) / 2, centre + (width * scale) / 2);
  }

  const MOVES = {
    in: () => moveView(1 / ZOOM_STEP, 0),
    out: () => moveView(ZOOM_STEP, 0),
    earlier: () => moveView(1, -0.5),
    later: () => moveView(1, 0.5),
    all: () => zoomTo(firstS, lastS),
  };

  document.addEventListener("click", ({ target: { dataset } }) => {
    if (dataset.move) MOVES[dataset.move]();
    if (dataset.zoom) zoomTo(...JSON.parse(dataset.zoom));
  });

  whenZoomed(() => {
    const decimals = Math.max(0, Math.ceil(2 - Math.log10(time.end - time.start)));
    for (const label of document.querySelectorAll(".in-view")) {
      label.textContent = `${time.start.toFixed(decimals)} to ${time.end.toFixed(decimals)} s`;
    }
  });

  // A canvas keeps its width on paper, so each is printed as a picture that scales.
  addEventListener("beforeprint", () => {
    for (const [element, view] of views) {
      const { canvas } = view.export("png");
      canvas.removeAttribute("style");
      canvas.className = "printed";
      element.parentElement.querySelector(".printed")?.remove();
      element.after(canvas);
    }
  });

  // One at a time, the nearest to the reader first, so that the page responds from the start.
  addEventListener("load", async () => {
    Bokeh.set_log_level("warn");
    const waiting = [...document.querySelectorAll(".plot")];
    const distance = (element) => Math.abs(element.getBoundingClientRect().top);
    while (waiting.length) {
      await new Promise((resume) => setTimeout(resume));
      await draw(waiting.sort((a, b) => distance(a) - distance(b)).shift());
    }
    document.body.classList.add("drawn");
  });
})();
