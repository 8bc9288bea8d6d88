// What every page has: sorting, long tables folded, copying, and the theme.
// A page is whole without its script, which adds its own controls.
"use strict";

const UNKNOWN_CELL = "–";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// How far a key moves along `count` things, or 0 for a key that is not ours.
function keyStep(event, count) {
  const page = Math.ceil(count / 10);
  const moves = { ArrowLeft: -1, ArrowRight: 1, PageDown: -page, PageUp: page, Home: -count, End: count };
  if (!moves[event.key] || event.altKey || event.ctrlKey || event.metaKey) return 0;
  event.preventDefault();
  return moves[event.key];
}

class SortableTable {
  constructor(table) {
    this.table = table;
    this.rows = [...table.tBodies[0].rows];
    this.unfolded = false;
    this.more = element("button", "", "more");
    this.more.addEventListener("click", () => {
      this.unfolded = !this.unfolded;
      this.fold();
    });
    table.parentElement.after(this.more);
    for (const heading of "sortable" in table.dataset ? all("th", table) : []) {
      const button = element("button", heading.textContent);
      heading.replaceChildren(button);
      button.addEventListener("click", () => this.sortBy(heading));
    }
    this.fold();
  }

  // Figures start from the largest, and words from A.
  sortBy(heading, direction = null) {
    const first = heading.classList.contains("number") ? "descending" : "ascending";
    const reverse = { ascending: "descending", descending: "ascending" };
    direction ??= reverse[heading.getAttribute("aria-sort")] ?? first;
    const sign = direction === "ascending" ? 1 : -1;
    const words = new Intl.Collator(undefined, { numeric: true });
    const key = (row) => {
      const cell = row.cells[heading.cellIndex];
      if ("order" in cell.dataset) return Number(cell.dataset.order);
      return cell.textContent === UNKNOWN_CELL ? null : cell.textContent;
    };
    const keyed = this.rows.map((row) => [key(row), row]);
    keyed.sort(([a], [b]) => {
      if (a === null || b === null) return (a === null) - (b === null);
      return sign * (typeof a === "number" ? a - b : words.compare(a, b));
    });
    this.arrange(keyed.map(([, row]) => row));
    heading.setAttribute("aria-sort", direction);
  }

  arrange(rows) {
    for (const heading of all("th", this.table)) heading.removeAttribute("aria-sort");
    this.table.tBodies[0].append(...rows);
    this.fold();
  }

  fold() {
    const rows = [...this.table.tBodies[0].rows];
    const wanted = rows.filter((row) => !row.classList.contains("out-of-range"));
    const first = Number(this.table.dataset.firstRows);
    const isLong = wanted.length > first + 2;
    const shown = new Set(isLong && !this.unfolded ? wanted.slice(0, first) : wanted);
    for (const row of rows) row.hidden = !shown.has(row);
    const others = (wanted.length - first).toLocaleString("en");
    this.more.hidden = !isLong;
    this.more.textContent = this.unfolded ? "Fewer rows" : `${others} more rows`;
    this.more.setAttribute("aria-expanded", this.unfolded);
  }
}

function offerCopy(button) {
  const source = document.getElementById(button.dataset.copy);
  button.hidden = false;
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(source);
    try {
      await navigator.clipboard.writeText(source.textContent + "\n");
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected"; // Pages served over plain HTTP have no clipboard.
    }
  });
}

function offerTheme(button) {
  const style = document.getElementById("dark-style");
  const isDark = () => matchMedia(style.media).matches;
  const label = () => (button.textContent = isDark() ? "Light" : "Dark");
  button.hidden = false;
  button.addEventListener("click", () => {
    style.media = isDark() ? "not all" : "screen";
    label();
  });
  matchMedia(style.media).addEventListener("change", label);
  label();
}

document.documentElement.classList.add("scripted");
const sortable = all("table[data-first-rows]");
const tables = new Map(sortable.map((table) => [table, new SortableTable(table)]));
all("[data-copy]").forEach(offerCopy);
offerTheme(document.getElementById("theme"));
