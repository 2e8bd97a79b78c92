/** @import { Topology } from "../types.d.ts" */
import { Graph, layout } from "@dagrejs/dagre";
import { useMemo } from "preact/hooks";
import { html } from "./html.js";
import { chips } from "./parts.js";
import { escaped } from "./text.js";

export const START = "__start__";
export const END = "__end__";
const MAX_NODES = 80;
const MAX_EDGES = 300;
const MAX_LABEL = 24;
const CHARACTER_WIDTH = 7.4;
const LOOP_WIDTH = 26;

/** @typedef {{ x: number, y: number }} Point */
/** @typedef {{ visits: number, state: "done" | "active" | "waiting" | "failed" }} Visit */
/** @typedef {{ nodes: Map<string, Visit>, edges: Set<string> }} Path */

/** @param {string} source @param {string} target */
export const edgeKey = (source, target) => JSON.stringify([source, target]);

/** @param {string} name */
function labelOf(name) {
  if (name === START || name === END) return name.replaceAll("_", "");
  const label = escaped(name);
  return label.length > MAX_LABEL ? `${label.slice(0, MAX_LABEL - 1)}…` : label;
}

/**
 * Rounds each bend.
 * @param {Point[]} points
 */
function curveThrough(points) {
  const steps = points.map(({ x, y }, index) => {
    const next = points[index + 1];
    if (index === 0 || !next) return `${index === 0 ? "M" : "L"}${x} ${y}`;
    const isLastBend = index === points.length - 2;
    return `Q${x} ${y} ${isLastBend ? next.x : (x + next.x) / 2} ${isLastBend ? next.y : (y + next.y) / 2}`;
  });
  return (points.length > 2 ? steps.slice(0, -1) : steps).join(" ");
}

/**
 * The layout's own points for an edge from a node to itself make no loop.
 * @param {Point & { width: number }} box
 */
function loopBeside({ x, y, width }) {
  const [near, far] = [x - width / 2, x - width / 2 - LOOP_WIDTH];
  return [
    { x: near, y: y + 8 },
    { x: far, y: y + 14 },
    { x: far, y: y - 14 },
    { x: near, y: y - 8 },
  ];
}

/**
 * Nodes go by their index, since the layout keeps its names in plain objects.
 * @param {Topology} topology
 */
function arrange({ nodes, edges }) {
  const graph = new Graph();
  graph.setGraph({ nodesep: LOOP_WIDTH + 10, ranksep: 42, edgesep: 26, marginx: LOOP_WIDTH, marginy: 10 });
  const idOf = (/** @type {string} */ name) => `n${nodes.indexOf(name)}`;
  const boxes = nodes.map((name) => {
    const isTerminal = name === START || name === END;
    const width = isTerminal ? 60 : Math.max(96, labelOf(name).length * CHARACTER_WIDTH + 32);
    return { name, isTerminal, width, height: isTerminal ? 26 : 36, x: 0, y: 0 };
  });
  const lines = edges.map((edge) => ({ edge, points: /** @type {Point[]} */ ([]) }));
  for (const box of boxes) graph.setNode(idOf(box.name), box);
  const loops = lines.filter(({ edge }) => edge.source === edge.target);
  for (const drawn of lines)
    if (!loops.includes(drawn)) graph.setEdge(idOf(drawn.edge.source), idOf(drawn.edge.target), drawn);
  layout(graph);
  for (const loop of loops) loop.points = loopBeside(graph.node(idOf(loop.edge.source)));
  const { width = 0, height = 0 } = graph.graph();
  return { boxes, lines, width, height };
}

/** @param {ReturnType<typeof arrange>["boxes"][number]} box @param {Visit | undefined} visit */
function drawNode({ name, isTerminal, x, y, width, height }, visit) {
  const tally =
    visit &&
    visit.visits > 1 &&
    html`<g class="tally" transform="translate(${width / 2 - 2} ${-height / 2 + 1})">
    <rect class="pill" x="-15" y="-8" width="30" height="16" rx="8" /><text>${visit.visits > 999 ? "999+" : `×${visit.visits}`}</text>
  </g>`;
  return html`<g class="node ${isTerminal ? "terminal" : ""} ${visit?.state ?? ""}" transform="translate(${x} ${y})">
    <title>${escaped(name)}</title>
    <rect x=${-width / 2} y=${-height / 2} width=${width} height=${height} rx=${isTerminal ? height / 2 : 8} />
    <text>${labelOf(name)}</text>${tally}
  </g>`;
}

/** @param {string} id */
const arrowhead = (id) =>
  html`<marker id=${id} viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto"><path d="M0 0L8 4L0 8z" /></marker>`;

/** @param {{ topology: Topology | null, path?: Path }} props */
export function GraphPicture({ topology, path }) {
  const fits = topology && topology.nodes.length <= MAX_NODES && topology.edges.length <= MAX_EDGES;
  const picture = useMemo(() => fits && arrange(topology), [topology, fits]);
  if (!topology)
    return html`<p class="muted">This replica cannot build the agent's graph file, so it is not drawn.</p>`;
  if (!picture) return [html`<p class="muted">This graph is too large to draw. Its nodes:</p>`, chips(topology.nodes)];
  const { boxes, lines, width, height } = picture;
  const names = (path ? [...path.nodes.keys()] : topology.nodes).map(labelOf).join(", ");
  const arrows = lines.map(({ edge: { source, target, conditional }, points }) => {
    const isTaken = path?.edges.has(edgeKey(source, target));
    return html`<path class="edge ${isTaken ? "taken" : ""} ${conditional ? "conditional" : ""}" d=${curveThrough(points)} marker-end="url(#${isTaken ? "arrow-taken" : "arrow"})" />`;
  });
  return html`<svg class="graph" role="img" aria-label="${path ? "Path taken" : "Nodes"}: ${names}" viewBox="0 0 ${width} ${height}" width=${width} height=${height}>
    <defs>${arrowhead("arrow")}${arrowhead("arrow-taken")}</defs>
    ${arrows}${boxes.map((box) => drawNode(box, path?.nodes.get(box.name)))}
  </svg>`;
}
