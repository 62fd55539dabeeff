// What the history costs at 1,000 nodes under the soak's churn: CPU, memory, disk, and the time to open a past moment.
// Set CHANGES and NODES for a shorter or smaller run.

import { execFileSync } from "node:child_process";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { Churn } from "../scenarios/churn.ts";
import { openViewers, watchedPages } from "../scenarios/soak.ts";
import { type Lab, type Server, expect, test, waitUntilReady } from "../support/fixtures.ts";
import { generateNodes, loadWorkload, simulateNodes } from "../support/large-cluster.ts";
import { median, printComparison, repeat } from "../support/stats.ts";
import { cpuTime } from "./support/process-stats.ts";
import { openView } from "./support/requests.ts";

const CHANGES = Number(process.env.CHANGES ?? 2_000);
const NODES = Number(process.env.NODES ?? 1_000);
const CHANGE_INTERVAL = 500;
const CHANGES_PER_DAY = 10_000;
const MOMENTS = 20;
const PAGES = { overview: "/", map: "/placement", coverage: "/coverage", jobs: "/jobs" };

/** Runs statements on a database, and returns the first row of the last. */
function runSql(file: string, ...statements: string[]): number[] {
  const script = `import json, sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
print(json.dumps([database.execute(sql).fetchone() for sql in sys.argv[2:]][-1]))`;
  return JSON.parse(execFileSync("python3", ["-c", script, file, ...statements], { encoding: "utf8" })) as number[];
}

/** Puts earlier copies of the recorded rows in front of them, as if the churn had gone on `copies` times as long. */
function lengthen(file: string, copies: number, length: number): void {
  const each = `WITH RECURSIVE copies(n) AS (SELECT 1 UNION SELECT n + 1 FROM copies WHERE n < ${copies - 1})`;
  const [id, at] = ["id - n * 1000000", `at - n * ${length}`];
  runSql(
    file,
    `${each} INSERT OR IGNORE INTO frames SELECT ${id}, ${at}, is_full, crc32, data FROM frames, copies WHERE id > 0`,
    `${each} INSERT OR IGNORE INTO events SELECT ${id}, ${at}, is_exact, kind, namespace, job, node, detail
     FROM events, copies WHERE id > 0`,
    `${each} INSERT OR IGNORE INTO points SELECT ${at}, imbalance, covered, expected FROM points, copies
     WHERE at >= (SELECT min(at) FROM frames WHERE id > 0)`,
    "UPDATE periods SET start = (SELECT min(at) FROM frames) WHERE start = (SELECT min(start) FROM periods)",
  );
}

async function timeToOpen(lab: Lab, server: Server, link: string): Promise<number> {
  const { ms, view } = await openView(lab, server, link);
  expect(view, link).not.toContain('"blank"');
  return ms;
}

test(`the history of ${CHANGES} changes, at ${NODES} nodes and ${20 * NODES} allocations`, async ({ lab }) => {
  test.setTimeout(4 * CHANGES * CHANGE_INTERVAL + 30 * 60_000);
  // Four servers on one address need more connections than Nomad allows by default.
  const nomad = await lab.startNomad(0, { CONNECTIONS: "0" });
  await simulateNodes(lab, nomad, await generateNodes(NODES));
  await loadWorkload(nomad, NODES);
  const nodes = (await nomad.nodes()).toSorted((a, b) => a.Name.localeCompare(b.Name));
  const start = async (...args: string[]) => {
    const server = await lab.serve(nomad.env, ...args);
    await waitUntilReady(server.url, { timeout: 180_000 });
    return server;
  };
  // All four follow the same Nomad at the same time.
  const pairs = {
    "200 viewers": [await start("--retention", "0"), await start()],
    "no viewer": [await start("--retention", "0"), await start("--data-dir", lab.dir)],
  };
  for (const server of pairs["200 viewers"]) await openViewers(lab, server, watchedPages(nodes[0].Name));
  const servers = Object.values(pairs).flat();
  const usage = new Map(servers.map((it) => [it, { cpuBefore: cpuTime(it.child.pid), memory: [] as number[] }]));

  const churn = new Churn(
    lab,
    nomad,
    nodes.map(({ ID }) => ID),
  );
  const times = await repeat(CHANGES, async () => {
    await Promise.all([churn.next(), delay(CHANGE_INTERVAL)]);
    usage.forEach(({ memory }, { child }) => memory.push(child.residentMemory));
    return Date.now();
  });
  const costs = Object.entries(pairs).flatMap(([name, pair]): [string, number[]][] => [
    [`CPU (s), ${name}`, pair.map((it) => (cpuTime(it.child.pid) - (usage.get(it)?.cpuBefore ?? 0)) / 1000)],
    [`median RSS (MiB), ${name}`, pair.map((it) => median(usage.get(it)?.memory ?? []))],
  ]);
  printComparison(["no history", "history"], Object.fromEntries(costs));

  const snapshot = gzipSync(await (await fetch(`${servers[0].url}/api/v1/snapshot`)).text()).length;
  await Promise.all(servers.map(({ child }) => child.stop()));
  const directory = join(lab.dir, "history");
  const file = join(directory, readdirSync(directory).find((name) => name.endsWith(".sqlite")) ?? "");
  runSql(file, "PRAGMA wal_checkpoint(TRUNCATE)");
  const [fullStates, fullBytes] = runSql(file, "SELECT count(*), sum(length(data)) FROM frames WHERE is_full");
  const [frameBytes, events] = runSql(file, "SELECT sum(length(data)), (SELECT count(*) FROM events) FROM frames");
  console.table({ fullStates, fullBytes, frameBytes, events, fileBytes: statSync(file).size });
  // The run's own file, with its first full state, is scaled up to a day.
  const runsPerDay = CHANGES_PER_DAY / CHANGES;
  printComparison(["gzipped snapshot", "a day"], {
    MiB: [snapshot, runsPerDay * statSync(file).size].map((it) => it / 2 ** 20),
  });

  for (const [name, days] of Object.entries({ "a day": 1, "a month": 29 })) {
    lengthen(file, Math.ceil(days * runsPerDay), Math.ceil(86_400_000 / runsPerDay));
    const server = await start("--data-dir", lab.dir, "--max-history-size", "10GiB");
    // The first request waits until the server has checked the file.
    await timeToOpen(lab, server, `/?at=${times[1]}`);
    const rows: Record<string, number[]> = {};
    for (const [number, [page, path]] of Object.entries(PAGES).entries()) {
      // A page that nobody watches is computed afresh, and no moment is asked for twice.
      const samples = await repeat(MOMENTS, async (round) => [
        await timeToOpen(lab, server, path),
        await timeToOpen(lab, server, `${path}?at=${times[Math.floor((round * CHANGES) / MOMENTS)] + number}`),
      ]);
      const [live, past] = [0, 1].map((index) => samples.map((pair) => pair[index]));
      rows[`${page}, median (ms)`] = [median(live), median(past)];
      rows[`${page}, slowest moment (ms)`] = [median(live), Math.max(...past)];
    }
    console.log(`With ${name} in the store (${Math.round(statSync(file).size / 2 ** 20)} MiB):`);
    printComparison(["live", "past"], rows);
    await server.child.stop();
  }
});
