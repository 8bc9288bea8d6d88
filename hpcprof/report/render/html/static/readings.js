// Tells the value of a chart's bar or dot to a finger and to the keyboard, as well as to a mouse.

function offerReadings(plot) {
  const middle = (mark) => {
    const { x, y, width, height } = mark.getBoundingClientRect();
    return { x: x + width / 2, y: y + height / 2 };
  };
  const marks = all("title", plot).map((title) => title.parentElement);
  marks.sort((a, b) => middle(a).x - middle(b).x);
  const reading = element("output", "Point at the chart, or use the arrow keys, for a value.", "aside");
  plot.after(reading);
  plot.tabIndex = 0;
  let at = -1;
  const show = (index) => {
    marks[at]?.classList.remove("chosen");
    at = Math.min(Math.max(index, 0), marks.length - 1);
    marks[at].classList.add("chosen");
    reading.textContent = marks[at].textContent;
  };
  const showNearest = ({ clientX, clientY }) => {
    const distances = marks.map((mark) => {
      const { x, y } = middle(mark);
      return Math.hypot(x - clientX, mark.matches("rect") ? 0 : y - clientY);
    });
    show(distances.indexOf(Math.min(...distances)));
  };
  plot.addEventListener("click", showNearest);
  plot.addEventListener("mousemove", showNearest);
  plot.addEventListener("keydown", (event) => {
    const move = keyStep(event, marks.length);
    if (move) show(at + move);
  });
}

all(".plot")
  .filter((plot) => plot.querySelector("title"))
  .forEach(offerReadings);
