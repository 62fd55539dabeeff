// Measures what viewers cost and how they affect each other, at 1,000 nodes: pollers, memory, and long plans.

import { setTimeout } from "node:timers/promises";
import { Churn } from "../scenarios/churn.ts";
import { openViewers, watchedPages } from "../scenarios/soak.ts";
import { type Lab, type Server, expect, getJson, test, waitUntilReady } from "../support/fixtures.ts";
import { startThousandNodes } from "../support/large-cluster.ts";
import type { Nomad } from "../support/nomad.ts";
import { postAsOperator } from "../support/runs.ts";
import { printComparison, quantile, repeat } from "../support/stats.ts";
import { anonymousMemory, cpuTime } from "./support/process-stats.ts";
import { heapMemory, medianRequestTime, operatorCookie, startPollers, timeRequest } from "./support/requests.ts";
import { serveUntilReady } from "./support/startup.ts";

const VIEWERS = 500;
const CHANGES = 180;
const CHANGE_INTERVAL = 500;
/** Idle threads end after ten seconds, and the allocator then returns their memory. */
const SETTLING_TIME = 30_000;

/** Sockets and pollers watch the same changes, on servers of their own. */
async function compareTransports(lab: Lab, nomad: Nomad, servers: Record<"sockets" | "pollers" | "threads", Server>) {
  const nodes = (await nomad.nodes()).toSorted((a, b) => a.Name.localeCompare(b.Name));
  const links = watchedPages(nodes[0].Name);
  const churn = new Churn(
    lab,
    nomad,
    nodes.map(({ ID }) => ID),
  );
  const unwatched = await serveUntilReady(lab, nomad.address);
  const viewers = [
    ...(await openViewers(lab, servers.sockets, links, VIEWERS)),
    ...(await openViewers(lab, servers.threads, links)),
  ];
  const stopPollers = startPollers(servers.pollers, links, VIEWERS);
  const measured = [servers.sockets, servers.pollers];
  const cpu = () => measured.map(({ child }) => cpuTime(child.pid) - cpuTime(unwatched.child.pid));
  const before = cpu();
  const health = await repeat(CHANGES, async () => {
    const times = Promise.all(measured.map(({ url }) => timeRequest(`${url}/healthz`)));
    return (await Promise.all([times, churn.next(), setTimeout(CHANGE_INTERVAL)]))[0];
  });
  const perViewer = cpu().map((after, index) => (after - before[index]) / VIEWERS);
  console.log("Polls, by status:", await stopPollers());
  viewers.forEach(({ socket }) => socket.destroy());
  await unwatched.child.stop();
  const slowest = [0, 1].map((index) =>
    quantile(
      health.map((pair) => pair[index]),
      1,
    ),
  );
  printComparison(["sockets", "pollers"], { "CPU for each viewer, ms": perViewer, "Slowest /healthz, ms": slowest });
}

async function compareMemory(servers: Record<string, Server>) {
  await setTimeout(SETTLING_TIME);
  const rows: Record<string, number[]> = {};
  for (const [name, server] of Object.entries(servers)) {
    // Read this first, since a scrape needs memory too.
    const [resident, anonymous] = [server.child.residentMemory, anonymousMemory(server.child.pid)];
    const heap = await heapMemory(server);
    rows[name] = [heap, resident];
    rows[`${name}, without the program's file`] = [heap, anonymous];
  }
  printComparison(["heap, MiB", "resident, MiB"], rows);
}

async function measurePreflight(server: Server) {
  const before = await heapMemory(server);
  const response = await postAsOperator(server.url, "preflight", await getJson<object>(`${server.url}/api/v1/plan`));
  expect(response.status, await response.text()).toBe(200);
  printComparison(["before", "after a pre-flight"], { "Heap, MiB": [before, await heapMemory(server)] });
}

/** Eight viewers ask again and again for plans with no limit on moves. */
async function measureFairness(nomad: Nomad, { url }: Server) {
  const operator = await operatorCookie(url);
  const [{ Name }] = await nomad.nodes();
  const measure = async () => [
    await medianRequestTime(`${url}/api/v1/what-if?drain=${Name}`),
    await medianRequestTime(`${url}/api/v1/snapshot`),
    await medianRequestTime(`${url}/api/v1/plan`, 5, operator),
  ];
  const alone = await measure();
  const left = new AbortController();
  const ask = async () => {
    const plan = `${url}/api/v1/plan?goal=balance,stacking&max_moves=1000000`;
    const download = async () => (await fetch(plan, left)).arrayBuffer();
    // Leaving aborts a request, either before its response or in the middle of it.
    while (!left.signal.aborted) await download().catch(String);
  };
  const viewers = Promise.all(Array.from({ length: 8 }, ask));
  const beside = await measure();
  left.abort();
  await viewers;
  const rows = ["A what-if", "A snapshot", "An operator's plan"].map((name, index) => [
    name,
    [alone[index], beside[index]],
  ]);
  printComparison(["alone, ms", "beside long plans, ms"], Object.fromEntries(rows) as Record<string, number[]>);
}

test(`${VIEWERS} viewers come and go`, async ({ lab }) => {
  const nomad = await startThousandNodes(lab);
  const servers = {
    sockets: await serveUntilReady(lab, nomad.address),
    pollers: await serveUntilReady(lab, nomad.address),
    threads: await lab.serve({ ...nomad.env, TOKIO_WORKER_THREADS: "32" }),
  };
  await waitUntilReady(servers.threads.url, { timeout: 300_000 });
  await compareTransports(lab, nomad, servers);
  await compareMemory(servers);
  await measurePreflight(servers.sockets);
  await Promise.all([servers.pollers.child.stop(), servers.threads.child.stop()]);
  await measureFairness(nomad, servers.sockets);
});
