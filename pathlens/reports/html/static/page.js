// The flow table and the copy buttons. Text from inputs only ever becomes `textContent`.
"use strict";

(() => {
  const PAGE_ROWS = 15;
  const FORMATS = {
    text: (value) => value,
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
  };

  function setUpTable(section) {
    const { formats, rows } = JSON.parse(section.querySelector("script").textContent);
    const headers = [...section.querySelectorAll("th")];
    const [filter, more, count] = ["input", ".more", ".count"].map((it) => section.querySelector(it));
    let shown = PAGE_ROWS;

    function matching() {
      const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
      if (!words.length) return rows;
      return rows.filter((row) => {
        const text = row.filter((_, column) => formats[column] === "text").join(" ").toLowerCase();
        return words.every((word) => text.includes(word));
      });
    }

    function fill() {
      const found = matching();
      const body = section.querySelector("tbody");
      body.replaceChildren();
      for (const row of found.slice(0, shown)) {
        const line = body.insertRow();
        row.forEach((value, column) => {
          const cell = line.insertCell();
          cell.textContent = value === null ? "–" : FORMATS[formats[column]](value);
          cell.className = headers[column].className;
        });
      }
      more.hidden = found.length <= shown;
      count.textContent = `${FORMATS.count(body.rows.length)} of ${FORMATS.count(found.length)} shown`;
    }

    function sortBy(column) {
      const isText = formats[column] === "text";
      const was = headers[column].ariaSort;
      const ascending = was ? was === "descending" : isText;
      const compare = isText ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
      // Unknown is last either way.
      rows.sort(({ [column]: a }, { [column]: b }) =>
        a === null || b === null ? (a === null) - (b === null) : compare(a, b) * (ascending ? 1 : -1),
      );
      for (const header of headers) header.ariaSort = null;
      headers[column].ariaSort = ascending ? "ascending" : "descending";
      fill();
    }

    headers.forEach((header, column) => header.addEventListener("click", () => sortBy(column)));
    filter.addEventListener("input", fill);
    more.addEventListener("click", () => {
      shown *= 3;
      fill();
    });
    fill();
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

  document.querySelectorAll(".flow-table").forEach(setUpTable);
  document.addEventListener("click", ({ target }) => target.matches(".copy") && copy(target));
})();
