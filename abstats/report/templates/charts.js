// Draws each chart, from the JSON that follows it, when it first comes near the screen.
(() => {
  const axis = {
    automargin: true, fixedrange: true, gridcolor: "#eaecf0", zeroline: false,
    zerolinecolor: "#667085", labelalias: { "+0%": "0%" }, ticklabelstandoff: 3,
    title: { standoff: 10, font: { size: 12 } },
  };
  const template = {
    data: { scatter: [{ line: { width: 2 }, marker: { size: 5 } }] },
    layout: {
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#475467" },
      margin: { l: 8, r: 16, t: 30, b: 8 },
      showlegend: true,
      legend: { orientation: "h", traceorder: "normal", x: 0, y: 1.02, yanchor: "bottom" },
      hovermode: "x unified",
      hoverlabel: { namelength: -1 },
      dragmode: false,
      xaxis: { ...axis, showgrid: false, showline: true, linecolor: "#d0d5dd", ticks: "outside", tickcolor: "#d0d5dd" },
      yaxis: axis,
    },
  };
  const options = { displayModeBar: false, responsive: true, typesetMath: false, showTips: false };
  const waiting = new Set(document.querySelectorAll(".chart"));

  function draw(chart) {
    if (!waiting.delete(chart)) return;
    watcher.unobserve(chart);
    if (!window.Plotly) {
      chart.textContent = "Charts need the assets folder that was written with this page.";
      return;
    }
    const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
    Plotly.newPlot(chart, data, { template, ...layout }, options);
  }

  const watcher = new IntersectionObserver(
    (entries) => entries.forEach((entry) => entry.isIntersecting && draw(entry.target)),
    { rootMargin: "300px" },
  );
  waiting.forEach((chart) => watcher.observe(chart));
  addEventListener("beforeprint", () =>
    waiting.forEach((chart) => chart.closest("details:not([open])") || draw(chart)));
})();
