// Sorting and filtering for the report's tables, which are complete without it.
"use strict";
const collator = new Intl.Collator("en", { numeric: true });

function getSortKey(cell) {
  const text = cell.dataset.key ?? cell.textContent;
  const number = Number(text.replace(/,|%$| to .*/g, ""));
  return text === "" || Number.isNaN(number) ? text : number;
}

// Numbers come before text, and empty cells last in either direction.
function compareKeys(a, b, sign) {
  if (a === "" || b === "") return (a === "") - (b === "");
  if (typeof a !== typeof b) return typeof a === "number" ? -1 : 1;
  return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
}

for (const table of document.querySelectorAll("table.sortable")) {
  const body = table.tBodies[0];
  const rows = [...body.rows];
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    heading.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const keyed = rows.map((row) => [getSortKey(row.cells[column]), row]);
      body.replaceChildren(...keyed.sort((a, b) => compareKeys(a[0], b[0], sign)).map((pair) => pair[1]));
    });
  });

  const filter = document.getElementById(`${table.id}-filter`);
  const count = document.getElementById(`${table.id}-count`);
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent.toLowerCase()).join("\n"));
  filter.closest(".tools").hidden = false;
  filter.addEventListener("input", () => {
    const terms = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    rows.forEach((row, index) => (row.hidden = !terms.every((term) => texts[index].includes(term))));
    const shown = rows.filter((row) => !row.hidden).length;
    count.value = terms.length ? `${shown} of ${rows.length} rows match “${filter.value}”` : count.defaultValue;
  });
}
