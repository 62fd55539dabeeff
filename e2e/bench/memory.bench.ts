// Compares the peak memory at 10,000 nodes with what the example job reserves. The cluster is a replay, as in
// `scale_10k`. It has viewers, a history, a webhook, scrapes and a run at the same time.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { Churn } from "../scenarios/churn.ts";
import { openViewers, watchedPages } from "../scenarios/soak.ts";
import type { Plan, Run } from "../support/api-types.ts";
import { expect, getJson, test } from "../support/fixtures.ts";
import { startThousandNodes } from "../support/large-cluster.ts";
import { ROOT } from "../support/process.ts";
import { postAsOperator } from "../support/runs.ts";
import { printComparison } from "../support/stats.ts";
import { peakMemory } from "./support/process-stats.ts";
import { startReplay } from "./support/replay.ts";
import { heapMemory, openView, timeRequest } from "./support/requests.ts";
import { serveUntilReady, startupRequests } from "./support/startup.ts";

const JOB_FILE = readFileSync(join(ROOT, "deploy/plimsoll.nomad.hcl"), "utf8");
const RESERVED = Number(/memory += (\d+)/.exec(JOB_FILE)?.[1]);

test("the peak memory at 10,000 nodes", async ({ lab }) => {
  const nomad = await startThousandNodes(lab);
  const nodes = (await nomad.nodes()).toSorted((a, b) => a.Name.localeCompare(b.Name));
  const { address } = await startReplay(lab, nomad.address, await startupRequests(lab, nomad.address), 10, "real");
  const webhook = await lab.serveHttp((request, response) => request.resume().on("end", () => response.end()));
  const server = await serveUntilReady(lab, address, "--webhook", webhook);
  const { url, child } = server;
  const rows: Record<string, number[]> = {};
  const step = async (name: string, act: () => Promise<unknown>) => {
    await act();
    rows[name] = [RESERVED, peakMemory(child.pid)];
    console.log(
      `${name}: a peak of ${Math.round(rows[name][1])} MiB, and a heap of ${Math.round(await heapMemory(server))}`,
    );
  };
  await step("Started", () => timeRequest(`${url}/api/v1/events`));
  const at = Date.now();
  await step("200 viewers", () => openViewers(lab, server, watchedPages(nodes[0].Name)));

  const churn = new Churn(
    lab,
    nomad,
    nodes.map(({ ID }) => ID),
  );
  const changes = { continue: true };
  const churning = (async () => {
    while (changes.continue) await Promise.all([churn.next(), setTimeout(500)]);
  })();
  const stopChanges = () => {
    changes.continue = false;
    return churning;
  };
  lab.onCleanup(stopChanges);
  await step("Changes, and a resync", () => setTimeout(75_000));
  await step("A past moment", () => openView(lab, server, `/?at=${at}`));
  await step("A snapshot", () => timeRequest(`${url}/api/v1/snapshot`));
  await step("A plan", () => openView(lab, server, "/rebalance"));
  await step("A run", async () => {
    // Only the first tenth of the replay exists in Nomad. At this size a move fences only its source.
    const plan = await getJson<Plan>(`${url}/api/v1/plan?namespace=shop&job=web-201&goal=stacking,balance&max_moves=1`);
    const started = await postAsOperator(url, "runs", plan);
    const { id, error } = (await started.json()) as { id: string; error?: string };
    expect(started.status, error).toBe(201);
    const summary = async () => (await getJson<Run>(`${url}/api/v1/runs/${id}`)).summary;
    await expect
      .poll(async () => (await summary()).outcome ?? (await summary()).paused, { timeout: 180_000 })
      .toBeTruthy();
    console.log("The run:", await summary());
  });
  await stopChanges();
  printComparison(["reserved, MiB", "peak so far, MiB"], rows);
});
