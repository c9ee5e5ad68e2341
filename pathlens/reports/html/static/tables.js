// The tables that tables.py wrote: sorted, filtered and paged, with rows that open.
"use strict";

(() => {
  const PAGE_ROWS = 10;
  const FIGURES = ["count", "number", "bytes"];
  const FORMATS = {
    text: String,
    kind: String,
    end: Ends.name,
    flow: flowChip,
    count: new Intl.NumberFormat("en").format,
    number: new Intl.NumberFormat("en", {
      maximumSignificantDigits: 3,
      maximumFractionDigits: 0,
      roundingPriority: "morePrecision",
    }).format,
    bytes(value) {
      const power = Math.min(Math.floor(Math.log10(value || 1) / 3), 4);
      return `${FORMATS.number(value / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
    },
    budget: (slices) =>
      element(
        "div",
        { className: "slices" },
        ...slices.map(([colour, share]) =>
          element("i", { style: `flex: ${100 * share}; background: ${colour}` }),
        ),
      ),
  };
  const COMMANDS = { flow: "flows", conversation: "explain", server: "explain" };

  const NAMES = new Map(Data.names);

  // With each end once more for each name that its host has.
  const withNames = (ends) =>
    ends.flatMap(([host, ...ports]) => [host, ...(NAMES.get(host) ?? [])].map((it) => [it, ...ports]));
  const command = (name, selectors) =>
    `pathlens ${name} ${Data.input} ${selectors.map((it) => `--flow ${Ends.quoted(it)}`).join(" ")}`;
  const note = (text) => element("p", { className: "note" }, text);
  const link = (text, onclick) => element("button", { className: "link", onclick }, text);

  function listConversations(selector) {
    const input = document.querySelector("#conversation-table input");
    input.value = selector;
    input.dispatchEvent(new Event("input"));
    input.closest(".listing").scrollIntoView();
    input.closest(".listing").querySelector("tbody button")?.focus({ preventScroll: true });
  }

  // Each selects its row's traffic, and returns what to show beneath the row.
  const OPENERS = {
    conversation({ id, ends, span }) {
      const name = ends.map(Ends.name).join(" → ");
      const wanted = ends.map((end) => (end.length > 2 ? end.slice(0, 1) : end));
      View.show({ name, ends: wanted, span, reveal: `conversation-${id}` });
    },
    server({ ends }) {
      const name = Ends.name(ends[0]);
      View.show({ name, ends, span: Data.span });
      return [
        link("List its conversations", () => listConversations(name)),
        copyable(Packets.filter()),
        copyable(command("explain", [name])),
      ];
    },
    flow({ id, ends, span, protocol }, rows) {
      const selection = { name: flowChip(id).textContent, ends, protocol, flows: [id] };
      const reveal = `sequence-${id}`;
      const uses = (name) => rows.filter((row) => row.ends.map(Ends.name).includes(name)).length;
      const [rarest] = ends.toSorted((a, b) => b[1] - a[1]).map(Ends.name).sort((a, b) => uses(a) - uses(b));
      View.show({ ...selection, span });
      return [
        document.getElementById(reveal)
          ? link("Show its time-sequence plot", () => View.show({ ...selection, span, reveal }))
          : note("Only the main flows are charted. The command below charts this one."),
        copyable(Packets.filter()),
        copyable(command("analyze", [rarest])),
      ];
    },
  };

  function setUp(box) {
    const { noun, formats, count, ...data } = JSON.parse(box.querySelector("script").textContent);
    const ofFormat = (cells, ...wanted) => cells.filter((_, column) => wanted.includes(formats[column]));
    const rows = data.rows.map(([cells, others, id, ...span]) => ({
      cells,
      id,
      span,
      ends: ofFormat(cells, "end"),
      protocol: ofFormat(cells, "kind")[0],
      words: [...ofFormat(cells, "text", "kind"), others].join(" ").toLowerCase(),
    }));
    const headers = [...box.querySelectorAll("th")];
    const [input, body, more] = ["input", "tbody", ".more"].map((it) => box.querySelector(it));
    let shown = PAGE_ROWS;

    // As for --flow, a row may match any selector. It must also hold each plain word.
    function query() {
      const words = input.value.split(/\s+/).filter(Boolean);
      const isWord = (it) => /^[a-z'’-]+$/i.test(it) && !rows.some(({ ends }) => ends.some(([host]) => host === it));
      const selectors = words.filter((it) => !isWord(it)).map((it) => it.replace(/^#/, ""));
      const tests = selectors.map((text) => {
        if (/^\d+$/.test(text) && noun === "flow") return (row) => row.id === +text;
        const isWanted = Ends.selector(text);
        return (row) => withNames(row.ends).some(isWanted);
      });
      const plain = words.filter(isWord).map((it) => it.toLowerCase().replace("’", "'"));
      const matches = (row) =>
        (!tests.length || tests.some((test) => test(row))) && plain.every((it) => row.words.includes(it));
      return { selectors, found: rows.filter(matches) };
    }

    function open(row, line) {
      const button = line.querySelector("button");
      const wasOpen = button.ariaExpanded === "true";
      body.querySelector(".opened")?.remove();
      for (const each of body.querySelectorAll("[aria-expanded]")) each.ariaExpanded = false;
      if (wasOpen && noun !== "conversation") return;
      button.ariaExpanded = true;
      const parts = OPENERS[noun](row, rows);
      const cell = parts && element("td", { colSpan: formats.length }, element("div", {}, ...parts));
      if (cell) line.after(element("tr", { className: "opened" }, cell));
    }

    function lineOf(row) {
      const [first, ...others] = row.cells.map((value, column) =>
        value === null ? "–" : FORMATS[formats[column]](value),
      );
      const contents = [element("button", { className: "link", ariaExpanded: false }, first), ...others];
      const cells = contents.map((it, column) => element("td", { className: headers[column].className }, it));
      // A drag that selects text is no click.
      const onclick = () => getSelection().isCollapsed && open(row, line);
      const line = element("tr", { onclick }, ...cells);
      return line;
    }

    function fill() {
      const { selectors, found } = query();
      body.replaceChildren(...found.slice(0, shown).map(lineOf));
      more.hidden = found.length <= shown;
      const kept = rows.length < count ? `, among the ${FORMATS.count(rows.length)} kept of ${FORMATS.count(count)}` : "";
      box.querySelector(".count").textContent = found.length
        ? `${FORMATS.count(body.rows.length)} of ${FORMATS.count(found.length)} shown${kept}`
        : `No ${noun} matches${kept}. An address must be whole, or a prefix such as 10.0.0.0/24.`;
      const beyond = kept && selectors.length;
      box.querySelector(".beyond").replaceChildren(
        ...(beyond ? [note("This searches them all:"), copyable(command(COMMANDS[noun], selectors))] : []),
      );
    }

    function sortBy(column) {
      const isFigure = FIGURES.includes(formats[column]);
      const was = headers[column].ariaSort;
      const sign = (was ? was === "descending" : !isFigure) ? 1 : -1;
      const compare = isFigure ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
      // Unknown is last either way.
      rows.sort(({ cells: { [column]: a } }, { cells: { [column]: b } }) =>
        a === null || b === null ? (a === null) - (b === null) : sign * compare(a, b),
      );
      for (const header of headers) header.ariaSort = null;
      headers[column].ariaSort = sign > 0 ? "ascending" : "descending";
      fill();
    }

    headers.forEach((header, column) => header.addEventListener("click", () => sortBy(column)));
    input.addEventListener("input", fill);
    input.hidden = count <= 3;
    more.addEventListener("click", () => {
      shown *= 3;
      fill();
    });
    fill();
  }

  document.querySelectorAll(".listing").forEach(setUp);
  for (const button of document.querySelectorAll("[data-list]")) {
    button.addEventListener("click", () => listConversations(button.dataset.list));
  }
})();
