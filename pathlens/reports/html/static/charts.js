// Draws each `.plot` from the JSON inside it, which script_data.py wrote.
"use strict";

(() => {
  const MOST_POINTS_SHOWN = 1500;
  const DIMMED_OPACITY = 0.07;
  // The least width of a chart for each label of its x axis.
  const TICK_PX = 110;
  const FONT = { font: "system-ui, sans-serif", font_size: "11px", color: "#57606a" };

  const views = new Map();

  // Each returns its renderers.
  const GLYPHS = {
    line: (plot, { x, y, width }, style) => [plot.line(x, y, { ...style, line_width: width })],
    dashed: (plot, layer, style) => GLYPHS.line(plot, layer, { ...style, line_dash: [5, 3] }),
    steps(plot, layer, style) {
      const [x, y] = [layer.x, layer.y].map((values) => values.flatMap((it) => [it, it]));
      return GLYPHS.line(plot, { ...layer, x: x.slice(1), y: y.slice(0, -1) }, style);
    },
    dots: (plot, { x, y, marker }, style) => [
      plot.scatter(x, y, { ...style, marker, size: 7, line_width: 1.3 }),
    ],
    specks: (plot, { x, y }, style) => [
      plot.scatter(x, y, { ...style, marker: "square", size: x.length > MOST_POINTS_SHOWN ? 2 : 3.5, line_color: null }),
    ],
    ticks: (plot, { x, y, base, width }, style) => [
      plot.segment(x, base, x, y, { ...style, line_width: width, line_cap: "square" }),
    ],
    bars: (plot, { x, x_end, base, y }, style) => [plot.quad(x, x_end, base, y, style)],
    spans: (plot, layer, style) => GLYPHS.bars(plot, layer, { ...style, line_color: null }),
    band(plot, layer, style) {
      const runs = unbrokenRuns(layer.y);
      const outline = (upper, lower) =>
        runs.map(([from, to]) => [...upper.slice(from, to), ...lower.slice(from, to).reverse()]);
      const [xs, ys] = [outline(layer.x, layer.x), outline(layer.y, layer.base)];
      return [plot.patches(xs, ys, { ...style, line_width: 0.6 })];
    },
    trail(plot, layer, style) {
      const points = plot.scatter(layer.x, layer.y, { ...style, size: 3.5, line_color: null });
      View.whenChanged(() => {
        points.visible = layer.x.filter(View.includes).length <= MOST_POINTS_SHOWN;
      });
      return [...GLYPHS.line(plot, layer, style), points];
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

  function extent(layers, keys, isShown = () => true) {
    let [low, high] = [Infinity, -Infinity];
    for (const layer of layers.filter((it) => it.sets_scale && !it.isDimmed)) {
      for (const key of keys) {
        layer[key]?.forEach((value, index) => {
          if (Number.isNaN(value) || !isShown(layer, index)) return;
          [low, high] = [Math.min(low, value), Math.max(high, value)];
        });
      }
    }
    return [low, high];
  }

  // A line counts with the neighbours of what is in view, so that one which only passes is kept.
  function touchesView({ kind, x, x_end }, index) {
    if (x_end) return x_end[index] >= View.start && x[index] <= View.end;
    if (["dots", "specks", "ticks"].includes(kind)) return View.includes(x[index]);
    const before = kind === "steps" ? index : index - 1;
    return (x[index + 1] ?? x[index]) >= View.start && (x[before] ?? x[index]) <= View.end;
  }

  // A selection dims the other flows of each chart that draws any of its own.
  function markDimmed(layers) {
    const ofFlows = layers.filter((layer) => "flow" in layer);
    const isAnyShown = View.selection && ofFlows.some(({ flow }) => View.shows(flow));
    for (const layer of ofFlows) layer.isDimmed = Boolean(isAnyShown) && !View.shows(layer.flow);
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
      if (!rows.length) y.setv(padded(extent(layers, ["y", "base"]), scale));
      const x = padded(extent(layers, ["x", "x_end"]), scale === "log" ? scale : rows.length ? "floor" : "fit");
      return { x_range: new Bokeh.Range1d(x), y_range: y };
    }
    if (!rows.length) {
      View.whenChanged(() => y.setv(padded(extent(layers, ["y", "base"], touchesView), scale)));
    }
    const x = new Bokeh.Range1d();
    View.whenChanged(() => x.setv({ start: View.start, end: View.end }));
    x.change.connect(() => {
      if (x.start !== View.start || x.end !== View.end) View.zoomTo(x.start, x.end);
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
    if (layers.every(({ kind }) => kind === "bars")) plot.yaxes[0].ticker.min_interval = 1;
    if (rows.length) {
      plot.yaxes[0].setv({
        ticker: new Bokeh.FixedTicker({ ticks: [...rows.keys()] }),
        major_label_overrides: new Map(rows.entries()),
      });
      plot.yaxes[0].major_tick_line_color = null;
      plot.ygrids[0].visible = false;
    }
  }

  function build(chart) {
    View.whenChanged(() => markDimmed(chart.layers));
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
      const style = { color: layer.colour, alpha: layer.opacity };
      const muted = { muted_color: layer.colour, muted_alpha: DIMMED_OPACITY * layer.opacity };
      const renderers = GLYPHS[layer.kind](plot, layer, "flow" in layer ? { ...style, ...muted } : style);
      View.whenChanged(() => renderers.forEach((it) => (it.muted = Boolean(layer.isDimmed))));
    }
    // On a touch screen, dragging has to scroll the page; the buttons zoom there.
    if (chart.x_label === null && matchMedia("(pointer: fine)").matches) {
      plot.add_tools(new Bokeh.BoxZoomTool({ dimensions: "width" }));
    }
    return plot;
  }

  async function draw(box) {
    const chart = JSON.parse(box.querySelector("script").textContent);
    for (const layer of chart.layers) {
      for (const [key, value] of Object.entries(layer)) if (value.steps) layer[key] = unpacked(value);
      if (layer.frames && !layer.ports) Packets?.landmarks.push(layer);
    }
    const plot = build(chart);
    const { ticker } = plot.xaxes[0];
    ticker.desired_num_ticks = Math.min(ticker.desired_num_ticks, Math.ceil(box.clientWidth / TICK_PX));
    const view = await Bokeh.Plotting.show(plot, box);
    // The box takes the keys, and has the label.
    view.canvas_view.events_el.tabIndex = -1;
    views.set(box, view);
    if (chart.x_label === null) Readout.attach(box, chart, view);
  }

  // A canvas keeps its width on paper, so each is printed as a picture that scales.
  addEventListener("beforeprint", () => {
    for (const [box, view] of views) {
      if (!box.offsetParent) continue;
      const { canvas } = view.export("png");
      canvas.removeAttribute("style");
      canvas.className = "printed";
      box.parentElement.querySelector(".printed")?.remove();
      box.after(canvas);
    }
  });

  // One at a time, the nearest to the reader first, so that the page responds from the start.
  async function drawShown() {
    const distance = (box) => Math.abs(box.getBoundingClientRect().top);
    const waiting = () => [...document.querySelectorAll(".plot")].filter((it) => it.offsetParent && !views.has(it));
    while (waiting().length) {
      document.body.classList.remove("drawn");
      await draw(waiting().sort((a, b) => distance(a) - distance(b))[0]);
      await new Promise((resume) => setTimeout(resume));
    }
    document.body.classList.add("drawn");
  }

  Bokeh.set_log_level("warn");
  let drawing = new Promise((resume) => addEventListener("load", resume)).then(drawShown);
  addEventListener("revealed", () => (drawing = drawing.then(drawShown)));
})();
