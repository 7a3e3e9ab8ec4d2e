// Charts, drawn by uPlot. One that is drawn again keeps its place, its cursor and its hidden series.

import { h } from "./dom.js";
import { count, moment, shortDay } from "./format.js";

/** @typedef {Map<string, { update: (chart: Chart) => HTMLElement, destroy: () => void }>} Charts */
/** @typedef {(value: number | null) => string} Show */
/**
 * `color` names a CSS variable. Bars stack. The two series of the shape `edge` enclose a band.
 * @typedef {{ label: string, color: string, values: (number | null)[], shape?: "bar" | "dashed" | "edge" }} Series
 */
/**
 * `xs` are seconds since 1970, unless `xLabel` says what else. `range` is of the x axis.
 * @typedef {object} Chart
 * @property {string} name
 * @property {number[]} xs
 * @property {Series[]} series
 * @property {Show} show
 * @property {Show} [showTick]
 * @property {string} [xLabel]
 * @property {[number, number]} [range]
 * @property {boolean} [isDaily]
 * @property {number} [leastSpan] Of the y axis, which without it starts at zero.
 * @property {(x: number) => void} [onPick]
 */

const HEIGHT = 210;
const DAY_SECONDS = 86400;

/** @param {string} name */
const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** @type {(charts: Charts, chart: Chart) => HTMLElement} */
export function chart(charts, chart) {
  const key = JSON.stringify([chart.name, chart.series.map((series) => series.label)]);
  const drawn = charts.get(key) ?? draw(chart);
  charts.set(key, drawn);
  return drawn.update(chart);
}

/** @param {Chart} first */
function draw(first) {
  const element = h("div", {
    className: `chart ${first.onPick ? "pickable" : ""}`,
    role: "img",
    "aria-label": first.name,
  });
  let latest = first;
  const plot = new uPlot(
    options(first, () => latest),
    stacked(first, []),
    element,
  );
  const sizes = new ResizeObserver(
    () => element.clientWidth && plot.setSize({ width: element.clientWidth, height: HEIGHT }),
  );
  sizes.observe(element);
  plot.over.onclick = () => typeof plot.cursor.idx === "number" && latest.onPick?.(latest.xs[plot.cursor.idx]);
  return {
    update(/** @type {Chart} */ chart) {
      latest = chart;
      plot.setData(stacked(chart, plot.series));
      return element;
    },
    destroy() {
      sizes.disconnect();
      plot.destroy();
    },
  };
}

/**
 * Later series are drawn over earlier ones, so each bar holds those after it.
 * @type {(chart: Chart, drawn: uPlot.Series[]) => uPlot.AlignedData}
 */
function stacked({ xs, series }, drawn) {
  /** @type {(from: number) => Series[]} */
  const barsFrom = (from) =>
    series.filter(({ shape }, at) => at >= from && shape === "bar" && drawn[at + 1]?.show !== false);
  /** @type {(bars: Series[]) => (number | null)[]} */
  const sums = (bars) => xs.map((_, x) => bars.reduce((sum, { values }) => sum + (values[x] ?? 0), 0) || null);
  return [xs, ...series.map(({ shape, values }, at) => (shape === "bar" ? sums(barsFrom(at)) : values))];
}

/** @type {(chart: Chart, latest: () => Chart) => uPlot.Options} */
function options({ series, show, showTick = show, xLabel, isDaily, leastSpan }, latest) {
  const axis = { stroke: color("muted"), font: `11px ${color("font")}`, ticks: { show: false } };
  const edges = series.flatMap(({ shape }, at) => (shape === "edge" ? [at + 1] : []));
  /** @type {(time: number) => string} */
  const showTime = (time) => moment(1000 * time).slice(0, isDaily ? 10 : 19);
  /** @type {(time: number, step: number) => string} */
  const timeTick = (time, step) => {
    if (step < DAY_SECONDS && time % DAY_SECONDS !== 0) return showTime(time).slice(11, step < 60 ? 19 : 16);
    return shortDay(1000 * time);
  };
  return {
    width: 300,
    height: HEIGHT,
    padding: [10, 22, 0, 0],
    tzDate: (time) => uPlot.tzDate(new Date(1000 * time), "Etc/UTC"),
    legend: {
      markers: {
        width: 0,
        fill: (_, at) => (at ? color(series[at - 1].color) + (edges.includes(at) ? "50" : "") : "none"),
      },
    },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: {
      x: { time: !xLabel, range: (_, low, high) => latest().range ?? (low < high ? [low, high] : [low - 1, high + 1]) },
      y: {
        range: (_, low, high) => (leastSpan === undefined ? [0, 1.08 * (high || 1)] : around(low, high, leastSpan)),
      },
    },
    axes: [
      {
        ...axis,
        grid: { show: false },
        size: 28,
        space: 70,
        values: (_, ticks, _axis, _space, step) =>
          ticks.map((tick) => (xLabel ? (Number.isInteger(tick) ? count(tick) : "") : timeTick(tick, step))),
      },
      { ...axis, grid: { stroke: color("line"), width: 1 }, size: 58, values: (_, ticks) => ticks.map(showTick) },
    ],
    bands: edges.length === 2 ? [{ series: [edges[0], edges[1]], fill: `${color(series[edges[0] - 1].color)}30` }] : [],
    hooks: { setSeries: [(plot) => plot.setData(stacked(latest(), plot.series))] },
    series: [
      { label: " ", value: (_, x) => (x === null ? "" : xLabel ? `${count(x)} ${xLabel}` : `${showTime(x)} UTC`) },
      ...series.map((one, at) => ({
        ...look(one),
        /** @type {uPlot.Series.Value} */
        value: (_plot, _value, _at, x) => (x === null ? "" : show(latest().series[at].values[x])),
      })),
    ],
  };
}

/** @type {(low: number, high: number, leastSpan: number) => [number, number]} */
function around(low, high, leastSpan) {
  const half = 0.6 * (Math.max(high - low, leastSpan) || 1);
  return [(low + high) / 2 - half, (low + high) / 2 + half];
}

/** @type {(series: Series) => uPlot.Series} */
function look({ label, color: name, shape }) {
  const [stroke, points] = [color(name), { show: false }];
  if (shape === "bar")
    return { label, stroke, points, fill: stroke, width: 0, paths: uPlot.paths.bars?.({ size: [0.8, 40] }) };
  if (shape === "dashed") return { label, stroke, points, width: 1.5, dash: [6, 5] };
  if (shape === "edge") return { label, stroke: `${stroke}60`, points, width: 1 };
  /** A value with no neighbour has no line, so it needs a point. @type {uPlot.Series.Points.Filter} */
  const filter = (plot, at) => {
    const values = [...plot.data[at]];
    return values.flatMap((value, x) =>
      value !== null && (values[x - 1] ?? values[x + 1] ?? null) === null ? [x] : [],
    );
  };
  return { label, stroke, width: 2, points: { show: false, filter, size: 6, fill: stroke } };
}
