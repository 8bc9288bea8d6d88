// Pointing at the charts over time, and selecting a range of them, by mouse, touch or keyboard.
// It works in whole steps of the record, so that every figure is measured and none is shared out.

class Timeline {
  constructor(section, data) {
    this.section = section;
    this.data = data;
    this.end = data.edges.at(-1);
    this.last = data.cores.length - 1;
    this.lines = data.lines.some((step) => step.length) ? new Lines(data.lines, data.cpus) : null;
    this.cursor = 0;
    this.anchor = null;
    this.selection = null;
    this.pointer = document.getElementById("pointer");
    this.range = document.getElementById("range");
    this.scrubber = section.querySelector(".plot");
    all(".plot", section).forEach((plot) => this.followPointer(plot));
    this.followKeys();
    addEventListener("scroll", () => this.rest(), { passive: true });
    for (const button of all("[data-clear-range]")) {
      button.addEventListener("click", () => {
        this.clear();
        (this.range.contains(button) ? this.scrubber : this.lines.hot.table.parentElement).focus();
      });
    }
  }

  followPointer(plot) {
    let pressed = null;
    let isDrag = false;
    const stepAt = ({ clientX }) => {
      const { left, width } = plot.getBoundingClientRect();
      const time = ((clientX - left) / width) * this.end;
      return Math.min(Math.max(this.data.edges.findLastIndex((edge) => edge <= time), 0), this.last);
    };
    const point = (event) => this.point(stepAt(event), event.clientX, event.clientY, heatAt(plot, event));
    plot.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      event.preventDefault();
      plot.setPointerCapture(event.pointerId);
      [pressed, isDrag] = [event, false];
    });
    plot.addEventListener("pointermove", (event) => {
      const isFinger = event.pointerType === "touch";
      if (pressed) {
        // A finger that moves more down than across is scrolling.
        const down = isFinger ? Math.abs(event.clientY - pressed.clientY) : 0;
        isDrag ||= Math.abs(event.clientX - pressed.clientX) > Math.max(down, isFinger ? 10 : 4);
      }
      if (pressed && isDrag) this.mark([stepAt(pressed), stepAt(event)]);
      if (!isFinger || isDrag) point(event);
    });
    plot.addEventListener("pointerup", (event) => {
      if (!pressed) return;
      if (isDrag) this.select(stepAt(pressed), stepAt(event));
      else if (event.pointerType !== "touch") this.clear();
      point(event);
      pressed = null;
    });
    plot.addEventListener("pointercancel", () => {
      pressed = null;
      this.mark(this.selection);
      this.rest();
    });
    // A finger leaves as soon as it lifts, before the reader has seen what it covered.
    plot.addEventListener("pointerleave", (event) => event.pointerType === "touch" || this.rest());
  }

  followKeys() {
    const attributes = {
      id: "scrubber",
      tabindex: 0,
      role: "slider",
      "aria-label": "Time in the job",
      "aria-describedby": "timeline-help",
      "aria-valuemin": 0,
      "aria-valuemax": this.end,
      "aria-valuenow": 0,
    };
    for (const pair of Object.entries(attributes)) this.scrubber.setAttribute(...pair);
    this.scrubber.addEventListener("blur", () => this.rest());
    this.scrubber.addEventListener("keydown", (event) => {
      const move = keyStep(event, this.last + 1);
      if (!move) return;
      this.anchor = event.shiftKey ? (this.anchor ?? this.cursor) : null;
      const step = Math.min(Math.max(this.cursor + move, 0), this.last);
      const { left, top, width } = this.scrubber.getBoundingClientRect();
      this.point(step, left + (width * this.data.edges[step + 1]) / this.end, top, null);
      if (!event.shiftKey) return;
      this.select(this.anchor, step);
      this.pointer.hidden = true; // The range's own note says the same.
    });
    addEventListener("keydown", ({ key }) => {
      if (key !== "Escape") return;
      this.clear();
      this.rest();
    });
  }

  // What the steps first..last held: the one source of both the tooltip and a range's note.
  over(first, last) {
    const { edges, cores, cpus } = this.data;
    const [from, to] = [edges[first], edges[last + 1]];
    let [seconds, cpuSeconds] = [0, 0];
    for (let step = first; step <= last; step++) {
      if (cores[step] === null) continue;
      seconds += edges[step + 1] - edges[step];
      cpuSeconds += (edges[step + 1] - edges[step]) * cores[step];
    }
    const moment = (time) => formatMoment(time, this.end, this.end / cores.length);
    const of = cpus ? ` of ${fixed(cpus, 0)}` : "";
    return {
      when: `From ${moment(from)} to ${moment(to)}`,
      busy: seconds ? `${fixed(cpuSeconds / seconds, 1)}${of} cores busy` : "Not recorded",
      lines: this.lines?.between(first, last, to - from) ?? [],
    };
  }

  point(step, x, y, heat) {
    this.cursor = step;
    const { edges, lowest, highest, memory, gpu } = this.data;
    const { when, busy, lines } = this.over(step, step);
    const varied = lowest[step] !== null && highest[step] - lowest[step] >= 0.5;
    const readings = [
      heat,
      busy + (varied ? ` (${fixed(lowest[step], 1)} to ${fixed(highest[step], 1)})` : ""),
      memory[step] !== null && `${formatBytes(memory[step])} of memory`,
      gpu[step] !== null && `GPU ${formatPercent(gpu[step])} busy`,
    ];
    const rows = [
      element("strong", when),
      ...readings.filter(Boolean).map((text) => element("span", text)),
      ...this.longest(lines, "span"),
    ];
    this.pointer.replaceChildren(...rows);
    this.pointer.hidden = false;
    const { offsetWidth: width, offsetHeight: height } = this.pointer;
    const fitsRight = x + width + 24 < document.documentElement.clientWidth;
    this.pointer.style.left = `${Math.max(8, fitsRight ? x + 14 : x - width - 14)}px`;
    this.pointer.style.top = `${y + height + 24 < innerHeight ? y + 14 : y - height - 14}px`;
    this.section.style.setProperty("--cursor", this.percent((edges[step] + edges[step + 1]) / 2));
    this.section.classList.add("pointing");
    this.scrubber.setAttribute("aria-valuenow", edges[step]);
    this.scrubber.setAttribute("aria-valuetext", rows.map((row) => row.textContent).join(". "));
  }

  longest(lines, tag) {
    const large = lines.filter((line) => line.share >= 0.005).slice(0, 3);
    return large.map((line) => this.lines.describe(line, tag));
  }

  rest() {
    this.pointer.hidden = true;
    this.section.classList.remove("pointing");
  }

  mark(steps) {
    this.section.classList.toggle("selected", steps !== null);
    if (steps === null) return;
    this.section.style.setProperty("--from", this.percent(this.data.edges[Math.min(...steps)]));
    this.section.style.setProperty("--to", this.percent(this.data.edges[Math.max(...steps) + 1]));
  }

  select(one, other) {
    this.selection = [Math.min(one, other), Math.max(one, other)];
    this.mark(this.selection);
    const { when, busy, lines } = this.over(...this.selection);
    this.range.querySelector("p").replaceChildren(element("strong", `${when}: `), `${busy}.`);
    this.range.querySelector("ol").replaceChildren(...this.longest(lines, "li"));
    this.range.hidden = false;
    this.lines?.show(lines, when);
  }

  clear() {
    this.anchor = this.selection = null;
    this.mark(null);
    if (this.range.hidden) return;
    this.range.hidden = true;
    this.lines?.showWholeJob();
  }

  percent(time) {
    return `${(100 * time) / this.end}%`;
  }
}

// A heat map's cell holds its value as opacity, and a gap as grey: see heatmap.py.
function heatAt(plot, { clientX, clientY }) {
  const image = plot.querySelector("img");
  if (!image) return null;
  const { left, top, width, height } = image.getBoundingClientRect();
  const cell = (fraction, count) => Math.min(Math.max(Math.floor(fraction * count), 0), count - 1);
  const column = cell((clientX - left) / width, image.naturalWidth);
  const row = cell((clientY - top) / height, image.naturalHeight);
  const canvas = Object.assign(document.createElement("canvas"), { width: 1, height: 1 });
  const context = canvas.getContext("2d");
  context.drawImage(image, -column, -row);
  const [red, , blue, opacity] = context.getImageData(0, 0, 1, 1).data;
  const busy = opacity && red === blue ? "not recorded" : `${formatPercent(opacity / 255)} busy`;
  return `${JSON.parse(image.dataset.rows)[row]}: ${busy}`;
}

for (const data of all("#timeline-data")) {
  new Timeline(data.closest("section"), JSON.parse(data.textContent));
}
