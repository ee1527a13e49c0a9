// The status page. Names come from clients, so every string enters the document as a text node or a title.
"use strict";

/**
 * @typedef {{labels: Record<string, string>, value: number}} Series
 * @typedef {{atMs: number, families: Map<string, Series[]>}} Scrape
 * @typedef {{kind: string, name: string, offset: number}} Reader
 * @typedef {{topic: string, partition: number, shard: number, earliest: number, earliest_local: number,
 *   latest_tiered: ?number, latest: number, local_bytes: number, remote_bytes: number, reader_count: number,
 *   readers: Reader[]}} Partition
 * @typedef {{version: string, matching: number, page_size: number, partitions: Partition[]}} Status
 * @typedef {{kind: string, part: string, tier: string, topic: ?string, partition: ?number, first_offset: ?number,
 *   last_offset: ?number, place: string, detail: string, groups: string[], subscriptions: string[],
 *   advice: string}} Finding
 * @typedef {{started_ms: number, seconds: number, tally: {partitions: number}, findings: Finding[],
 *   scope: {deep: boolean, tenant: ?string, namespace: ?string, topic: ?string, tier: ?string},
 *   counts: {findings: number, unchecked: number}}} Check
 * @typedef {Node | string} Content
 */

const REFRESH_MS = 2000;
const PATIENCE_MS = 4000;
const TYPING_MS = 200;
/** A report costs the node work for each finding, so a long one is asked for less often. */
const CHECK_REFRESH_MS = 10_000;
const LONG_CHECK_REFRESH_MS = 300_000;
const SHOWN_FINDINGS = 20;
const SHOWN_BACKLOGS = 10;
const NAMED_READERS = 4;
const TREND_POINTS = 60;
const NOTHING = "–";

/** Each source of reads, with its tier. */
const SOURCES = Object.entries({
  tail_cache: "local", disk: "local", chunk_cache: "remote", disk_cache: "remote", bucket: "remote",
});
const ALARMS = Object.entries({
  firn_disk_full: "The disk is full, and appends are refused.",
  firn_disk_pressure: "The disk is fuller than disk.eviction.threshold.",
  firn_fenced_partitions: "Another writer has replaced the head of a partition in the bucket.",
});

const view = { filter: "", from: 0, pageSize: 0, answeredMs: 0, checkDueMs: 0, checkMark: "" };
/** @type {Scrape} */
let scrape = { atMs: 0, families: new Map() };
let earlier = scrape;
/** @type {Map<string, number[]>} */
const trends = new Map();

// Figures as text

/** @param {number} value @param {number} step @param {string[]} units */
function scaled(value, step, units) {
  if (!Number.isFinite(value)) return NOTHING;
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= step;
  return value.toFixed(unit === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2) + units[unit];
}

const bytes = (/** @type {number} */ value) => scaled(value, 1024, [" B", " KiB", " MiB", " GiB", " TiB", " PiB"]);
const speed = (/** @type {number} */ value) => (Number.isFinite(value) ? `${bytes(value)}/s` : NOTHING);
const count = (/** @type {number} */ value) => scaled(value, 1000, ["", "k", "M", "G", "T"]);
const exact = (/** @type {number} */ value) => value.toLocaleString("en-US");
const latency = (/** @type {number} */ seconds) => scaled(seconds * 1e6, 1000, [" µs", " ms", " s"]);
const percent = (/** @type {number} */ part) => (Number.isFinite(part) ? `${(100 * part).toFixed(0)}%` : NOTHING);
const clock = (/** @type {number} */ ms) => new Date(ms).toLocaleTimeString("en-GB");

/** @param {number} seconds */
function age(seconds) {
  if (!Number.isFinite(seconds)) return NOTHING;
  if (seconds < 120) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

// Metrics

/** @param {string} text Prometheus text. @returns {Scrape} */
function parseMetrics(text) {
  const families = new Map();
  for (const line of text.split("\n")) {
    const [, name, labelText = "", value] = /^(\w+)(?:\{(.*)\})? (\S+)$/s.exec(line) ?? [];
    if (!name) continue;
    /** @type {Record<string, string>} */
    const labels = {};
    for (const [, key, escaped] of labelText.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/gs)) {
      labels[key] = escaped.replace(/\\(.)/gs, (_, character) => (character === "n" ? "\n" : character));
    }
    if (!families.has(name)) families.set(name, []);
    families.get(name).push({ labels, value: Number(value) });
  }
  return { atMs: performance.now(), families };
}

const series = (/** @type {string} */ name, from = scrape) => from.families.get(name) ?? [];

/** The sum of the series that have these labels, or NaN if none has.
 * @param {string} name @param {Record<string, string>} labels */
function sum(name, labels = {}, from = scrape) {
  const found = series(name, from).filter((it) => Object.keys(labels).every((key) => it.labels[key] === labels[key]));
  return found.length ? found.reduce((total, it) => total + it.value, 0) : NaN;
}

/** A counter's rise per second between the last two scrapes, or NaN across a restart.
 * @param {string} name @param {Record<string, string>} labels */
function rate(name, labels = {}) {
  const rise = sum(name, labels) - sum(name, labels, earlier);
  return rise >= 0 ? (1000 * rise) / (scrape.atMs - earlier.atMs) : NaN;
}

// Elements

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} tag @param {string} className @param {Content[]} content */
function element(tag, className, ...content) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...content);
  return made;
}

const titled = (/** @type {HTMLElement} */ target, /** @type {string} */ title) => Object.assign(target, { title });
const nameOf = (/** @type {string} */ text) => titled(element("span", "name", text), text);
const quiet = (/** @type {string} */ text) => element("span", "quiet", text);
const textCell = (/** @type {Content[]} */ ...content) => element("td", "text", ...content);
const track = (/** @type {Content[]} */ ...content) => element("div", "track", ...content);

/** @param {Content[]} cells */
function row(...cells) {
  return element("tr", "", ...cells.map((it) => (it instanceof HTMLTableCellElement ? it : element("td", "", it))));
}

const emptyRow = (/** @type {string} */ text) => row(Object.assign(textCell(quiet(text)), { colSpan: 8 }));

/** A part of a track, between two fractions of it; without the second, a point.
 * @param {string} className @param {number} from @param {number} [to] */
function piece(className, from, to) {
  const clamp = (/** @type {number} */ part) => 100 * Math.min(1, Math.max(0, part || 0));
  const made = element("i", className);
  made.style.left = `${clamp(from).toFixed(2)}%`;
  if (to !== undefined) made.style.width = `${(clamp(to) - clamp(from)).toFixed(2)}%`;
  return made;
}

const meter = (/** @type {number} */ part, tier = "both") => track(part > 0 ? piece(tier, 0, part) : "");

/** Leaves alone what has not changed, so that a selection or a tooltip outlasts a refresh.
 * @param {string} id @param {Element[]} children */
function fill(id, children) {
  const parent = byId(id);
  children.forEach((child, index) => {
    const old = parent.children[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild?.remove();
}

/** Adds a value to a trend, and draws it. @param {string} key @param {number} value */
function trend(key, value) {
  const values = [...(trends.get(key) ?? []), value].filter(Number.isFinite).slice(-TREND_POINTS);
  trends.set(key, values);
  const top = Math.max(...values) || 1;
  const [svg, line] = ["svg", "polyline"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", `0 0 ${Math.max(1, values.length - 1)} 1`);
  svg.setAttribute("preserveAspectRatio", "none");
  line.setAttribute("points", values.map((it, index) => `${index},${1 - it / top}`).join(" "));
  svg.append(line);
  return svg;
}

// Panels

function showTiles() {
  /** @type {(title: string, figure: string, note: string, value?: number) => HTMLElement} */
  const tile = (title, figure, note, value = NaN) =>
    element("div", "tile", element("p", "", title), element("b", "", figure), element("p", "", note), trend(title, value));
  const [appended, read, offloaded] = ["append", "read", "offload"].map((it) => rate(`firn_${it}_bytes_total`));
  const [local, remote] = ["local", "remote"].map((tier) => sum("firn_stored_bytes", { tier }));
  const [lagBytes, lagSeconds] = [sum("firn_offload_lag_bytes"), sum("firn_offload_lag_seconds")];
  const connections = sum("firn_kafka_connections") + sum("firn_pulsar_connections");
  fill("tiles", [
    tile("Appends", speed(appended), `${count(rate("firn_append_records_total"))} records/s`, appended),
    tile("Reads", speed(read), `connections: ${count(connections)}`, read),
    tile("Offload", speed(offloaded), `oldest record pending: ${age(sum("firn_offload_pending_age_seconds"))}`, offloaded),
    tile("Offload lag", age(lagSeconds), `${bytes(lagBytes)} due`, lagBytes),
    tile("Local", bytes(local), `${bytes(sum("firn_disk_free_bytes"))} free of ${bytes(sum("firn_disk_capacity_bytes"))}`),
    tile("Remote", bytes(remote), `${count(rate("firn_bucket_requests_total"))} requests/s`),
  ]);
}

function showShards() {
  const shards = series("firn_shard_partitions").sort((a, b) => Number(a.labels.shard) - Number(b.labels.shard));
  fill("shards", shards.map(({ labels, value }) => {
    const busy = rate("firn_shard_cpu_seconds_total", labels);
    const stalls = sum("firn_shard_stalls_total", labels);
    return row(labels.shard, meter(busy), percent(busy), exact(value), element("td", stalls ? "bad" : "quiet", count(stalls)));
  }));
}

function showLatency() {
  /** @param {string} title @param {string} tier @param {string} stem @param {Record<string, string>} labels */
  const line = (title, tier, stem, labels = {}) => {
    const name = `firn_${stem}_latency_recent_seconds`;
    const times = ["50", "99", "100"].map((percentile) => sum(name, { ...labels, percentile }));
    const [median, high, most] = times.map((seconds) => (Math.log10(seconds) + 6) / 7);
    const spread = Number.isNaN(times[0]) ? track() : track(piece("whisker", high, most), piece(tier, median, high));
    return row(title, spread, ...times.map(latency));
  };
  fill("latency", [
    line("append", "local", "append"),
    line("journal commit", "local", "journal_commit"),
    ...SOURCES.map(([source, tier]) => line(`read, ${source.replace("_", " ")}`, tier, "read", { source })),
    line("offload", "remote", "offload"),
  ]);
}

function showCaches() {
  const name = "firn_read_bytes_total";
  fill("sources", SOURCES.map(([source, tier]) => {
    const share = sum(name, { source }) / sum(name);
    return row(source.replace("_", " "), meter(share, tier), percent(share), speed(rate(name, { source })));
  }));
  /** @type {(title: string, hits: string, misses: string) => HTMLElement} */
  const hitRow = (title, hits, misses) => {
    const share = sum(hits) / (sum(hits) + sum(misses));
    return row(title, meter(share), percent(share), percent(rate(hits) / (rate(hits) + rate(misses))));
  };
  fill("caches", [
    hitRow("disk cache hits", "firn_disk_cache_hits_total", "firn_disk_cache_misses_total"),
    hitRow("prefetch hits", "firn_prefetch_hit_bytes_total", "firn_prefetch_wasted_bytes_total"),
  ]);
}

function showBacklogs() {
  const backlogs = [...series("firn_group_topic_lag_records"), ...series("firn_subscription_backlog_messages")];
  const largest = backlogs.filter((it) => it.value > 0).sort((a, b) => b.value - a.value).slice(0, SHOWN_BACKLOGS);
  const rows = largest.map(({ labels, value }) => {
    const kind = "group" in labels ? "group" : "subscription";
    return row(
      textCell(element("i", `mark ${kind}`), nameOf(labels[kind])),
      textCell(nameOf(labels.topic), quiet(kind === "group" ? "" : ` / ${labels.partition}`)),
      meter(value / largest[0].value),
      exact(value),
      kind === "group" ? NOTHING : age(sum("firn_subscription_backlog_age_seconds", labels)),
    );
  });
  fill("backlogs", rows.length ? rows : [emptyRow("No reader is behind.")]);
}

/** A partition's offsets from left to right, by tier, with its readers on them. @param {Partition} partition */
function bar({ earliest, earliest_local, latest_tiered, latest, readers }) {
  const at = (/** @type {number} */ offset) => (latest > earliest ? (offset - earliest) / (latest - earliest) : 1);
  const offloaded = Math.max(earliest_local, (latest_tiered ?? -1) + 1);
  const edges = [earliest, earliest_local, offloaded, latest];
  const ranges = ["remote", "both", "local"].flatMap((tier, index) => {
    const [from, to] = edges.slice(index);
    return from < to ? [titled(piece(tier, at(from), at(to)), `${tier}: ${exact(from)} to ${exact(to - 1)}`)] : [];
  });
  const marks = readers.map((it) => titled(piece(`mark ${it.kind}`, at(it.offset)), `${it.name} at ${exact(it.offset)}`));
  return track(...ranges, ...marks);
}

/** @param {Partition} partition */
function partitionRow(partition) {
  const named = partition.readers.slice(0, NAMED_READERS).map(({ kind, name, offset }) => {
    const behind = Math.max(0, partition.latest - Math.max(offset, partition.earliest));
    return element("span", "", element("i", `mark ${kind}`), nameOf(name), quiet(count(behind)));
  });
  const others = partition.reader_count - named.length;
  const size = (/** @type {number} */ value) => (value ? bytes(value) : quiet(NOTHING));
  return row(
    textCell(nameOf(partition.topic), quiet(` / ${partition.partition}`)),
    quiet(String(partition.shard)),
    quiet(exact(partition.earliest)),
    bar(partition),
    textCell(exact(partition.latest)),
    size(partition.remote_bytes),
    size(partition.local_bytes),
    element("div", "readers", ...named, others > 0 ? quiet(`and ${exact(others)} more`) : ""),
  );
}

/** @param {Status} status */
function showPartitions({ version, matching, page_size, partitions }) {
  view.pageSize = page_size;
  byId("node").textContent = `${location.host} · version ${version}`;
  const last = Math.min(matching, view.from + page_size);
  byId("range").textContent = matching ? `${exact(view.from + 1)}–${exact(last)} of ${exact(matching)}` : "";
  byId("previous").toggleAttribute("disabled", view.from === 0);
  byId("next").toggleAttribute("disabled", last >= matching);
  const none = view.filter ? "No topic's name contains that." : "There are no topics yet.";
  fill("partitions", partitions.length ? partitions.map(partitionRow) : [emptyRow(none)]);
}

/** @param {Finding} finding */
function findingBlock(finding) {
  const { topic, partition, first_offset: first, last_offset: last } = finding;
  const where = [topic, partition].filter((it) => it !== null).join(" / ");
  const offsets = first === null || last === null ? "" : `, offsets ${exact(first)} to ${exact(last)}`;
  const readers = [...finding.groups, ...finding.subscriptions].slice(0, NAMED_READERS);
  const unread = readers.flatMap((name, index) => [index ? ", " : "Yet to be read by ", nameOf(name)]);
  const others = finding.groups.length + finding.subscriptions.length > readers.length ? " and others" : "";
  return element("div", "finding",
    element("p", "", element("b", "bad", finding.kind), ` ${finding.tier} ${finding.part}${where && ` of ${where}`}${offsets}`),
    element("p", "place", finding.place),
    element("p", "", finding.detail),
    element("p", "", ...unread, others),
    element("p", "quiet", finding.advice));
}

/** @param {Check} check */
function showCheck({ started_ms, seconds, scope, tally, counts, findings }) {
  const narrowed = [scope.tenant, scope.namespace, scope.topic, scope.tier].filter(Boolean).join(", ");
  const verdict = counts.findings === 1 ? "1 finding" : `${counts.findings ? exact(counts.findings) : "No"} findings`;
  const unchecked = counts.unchecked ? `, ${exact(counts.unchecked)} unchecked` : "";
  const facts = [
    `${scope.deep ? "deep" : "shallow"}${narrowed && `, only ${narrowed}`}`,
    `${exact(tally.partitions)} partition${tally.partitions === 1 ? "" : "s"} in ${latency(seconds)}`,
    new Date(started_ms).toLocaleString("sv-SE"),
  ];
  const others = counts.findings - SHOWN_FINDINGS;
  const tone = counts.findings || counts.unchecked ? "bad" : "good";
  fill("check", [
    element("p", "", element("b", tone, verdict + unchecked), quiet(` · ${facts.join(" · ")}`)),
    ...findings.slice(0, SHOWN_FINDINGS).map(findingBlock),
    ...(others > 0 ? [element("p", "finding quiet", `And ${exact(others)} more: run firn check.`)] : []),
  ]);
}

/** @param {string} trouble Why the figures are not fresh, if they are not. */
function showState(trouble) {
  if (!trouble) view.answeredMs = Date.now();
  const alerts = trouble
    ? [trouble + (view.answeredMs ? ` Figures may date from ${clock(view.answeredMs)}.` : "")]
    : ALARMS.filter(([name]) => sum(name) > 0).map(([, text]) => text);
  fill("alerts", alerts.map((text) => element("p", "", text)));
  document.body.dataset.state = trouble ? "silent" : "live";
  document.title = `${trouble ? "Not answering · " : ""}firn · ${location.host}`;
  byId("state").textContent = trouble ? "not answering" : `live, ${clock(view.answeredMs)}`;
}

// Asking the node

/** The node answered, but with an error. */
class Refusal extends Error {
  /** @param {number} status @param {string} reason */
  constructor(status, reason) {
    super(`The node refuses with status ${status}: ${reason}.`);
    this.status = status;
  }
}

const explain = (/** @type {unknown} */ error) => (error instanceof Refusal ? error.message : "The node does not answer.");

/** @param {string} path */
async function ask(path) {
  // A relative address would inherit a user and password from the page's, which `fetch` refuses.
  const address = new URL(path, location.origin + location.pathname);
  const reply = await fetch(address, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
  if (reply.ok) return reply;
  throw new Refusal(reply.status, (await reply.json().catch(() => ({}))).reason ?? reply.statusText);
}

async function refreshMetrics() {
  const fresh = parseMetrics(await (await ask("metrics")).text());
  [earlier, scrape] = [scrape, fresh];
  [showTiles, showShards, showLatency, showCaches, showBacklogs].forEach((show) => show());
}

/** @returns {Promise<void>} */
async function refreshPartitions() {
  const { filter, from } = view;
  /** @type {Status} */
  const status = await (await ask(`api/v1/status?filter=${encodeURIComponent(filter)}&from=${from}`)).json();
  if (filter !== view.filter || from !== view.from) return;
  if (from === 0 || from < status.matching) return showPartitions(status);
  view.from = 0;
  return refreshPartitions();
}

async function refreshCheck() {
  const mark = ["completed_timestamp_seconds", "findings", "unchecked"].map((it) => sum(`firn_check_${it}`)).join();
  if (mark === view.checkMark && performance.now() < view.checkDueMs) return;
  Object.assign(view, { checkMark: mark, checkDueMs: performance.now() + CHECK_REFRESH_MS });
  try {
    /** @type {Check} */
    const check = await (await ask("api/v1/check")).json();
    if (check.counts.findings > SHOWN_FINDINGS) view.checkDueMs += LONG_CHECK_REFRESH_MS;
    showCheck(check);
  } catch (error) {
    const isNone = error instanceof Refusal && error.status === 404;
    fill("check", [element("p", "quiet", isNone ? "No check has ended since the node started." : explain(error))]);
  }
}

/** One round at a time, so that a slow node is asked less, and none while nobody looks. */
async function keepRefreshing() {
  if (!document.hidden) {
    const outcomes = await Promise.allSettled([refreshMetrics(), refreshPartitions()]);
    const failure = outcomes.find((it) => it.status === "rejected");
    const areShardsSilent = outcomes[0].status === "fulfilled" && !(failure?.reason instanceof Refusal);
    showState(!failure ? "" : areShardsSilent ? "The node's shards do not answer." : explain(failure.reason));
    if (!failure) await refreshCheck();
  }
  setTimeout(keepRefreshing, REFRESH_MS);
}

/** @param {string} filter @param {number} from */
function turnTo(filter, from) {
  Object.assign(view, { filter, from: Math.max(0, from) });
  refreshPartitions().catch((error) => showState(explain(error)));
}

function start() {
  const input = /** @type {HTMLInputElement} */ (byId("filter"));
  let typing = 0;
  input.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => turnTo(input.value.trim(), 0), TYPING_MS);
  });
  byId("previous").addEventListener("click", () => turnTo(view.filter, view.from - view.pageSize));
  byId("next").addEventListener("click", () => turnTo(view.filter, view.from + view.pageSize));
  keepRefreshing();
}

start();
