// Tests predictions and advice on the clusters in `e2e/cases/advice`, and then checks each on the real Nomad.

import { join } from "node:path";
import type { Finding, Findings } from "../support/api-types.ts";
import { applyRemedy, parseAdvisedHcl, waitForFinding } from "../support/findings.ts";
import { type Lab, expect, test, waitUntilReady } from "../support/fixtures.ts";
import { expectMirrored } from "../support/mirror.ts";
import { type Job, type Nomad, SECOND, service } from "../support/nomad.ts";
import { headline, panel, saveScreenshots } from "../support/pages.ts";
import { ROOT } from "../support/process.ts";
import { applyPlan, makePlan } from "../support/runs.ts";
import { whatIf } from "../support/what-if.ts";

interface StartedCase {
  nomad: Nomad;
  /** Runs Plimsoll with these space-separated arguments, and returns its exit code and all output. */
  runCli: (command: string) => Promise<[number | null, string]>;
  findings: () => Promise<Finding[]>;
}

async function startCase(lab: Lab, name: string): Promise<StartedCase> {
  const nomad = await lab.startCase(join(ROOT, "e2e/cases/advice", `${name}.json`));
  return {
    nomad,
    runCli: async (command) => {
      const { code, stdout, stderr } = await lab.run(command.split(" "), nomad.env);
      return [code, stdout + stderr];
    },
    findings: async () => (JSON.parse((await lab.run(["findings", "--json"], nomad.env)).stdout) as Findings).findings,
  };
}

const exitsWith = (code: number, text: RegExp) => [code, expect.stringMatching(text)];

/** Runs a `nomad` command line that Plimsoll has advised. */
const runAdvisedCommand = (nomad: Nomad, command: string) => nomad.runCli(...command.split(" ").slice(1));

test("during a smaller canary, the what-if uses the size of the old version", async ({ lab }) => {
  const { nomad, runCli } = await startCase(lab, "drain-during-smaller-canary");
  const live = await runCli("what-if --drain a --strict");
  expect(live).toEqual(exitsWith(1, /Until the canary is promoted.* old version, 0\..*the job needs 6,000 MB/));
  for (const flags of [[], ["--anonymize"]]) {
    const { stdout } = await lab.run(["snapshot", ...flags], nomad.env);
    const { nodes } = JSON.parse(stdout) as { nodes: { name: string; total: { memory: number } }[] };
    const large = nodes.find((node) => node.total.memory === 8192)?.name ?? "";
    const replayed = await lab.run(["what-if", "--drain", large, "--snapshot", "-"], {}, stdout);
    expect([replayed.code, replayed.stdout], "a snapshot has the old version").toEqual(exitsWith(1, /needs 6,000 MB/));
  }
  await nomad.drain("a");
  await nomad.waitForPlacementFailure("shop");
  expect(await runCli("findings")).toEqual(exitsWith(0, /CRITICAL.*shop/));
});

test("a canary that is drained with the only old allocation is missing until the next evaluation", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "a");
  await nomad.deploy(service("solo", 1, 64), 1);
  await nomad.register(
    service("solo", 1, 64, { group: { Update: { Canary: 1, MinHealthyTime: 0 }, Meta: { v: "2" } } }),
  );
  await expect.poll(() => nomad.healthyNodes("solo")).toEqual(["a", "a"]);
  // Nomad evaluates the job shortly after the canary is healthy. That evaluation must finish before the drain.
  const { ID } = await nomad.api<{ ID: string }>("job/solo/deployment");
  const afterHealthy = { DeploymentID: ID, TriggeredBy: "deployment-watcher", Status: "complete" };
  await expect.poll(() => nomad.api("job/solo/evaluations")).toContainEqual(expect.objectContaining(afterHealthy));
  await lab.addNodes(nomad, "b");
  const { code, stdout } = await lab.run(["what-if", "--drain", "a"], nomad.env);
  expect([code, stdout]).toEqual(
    exitsWith(1, /\(canary\) on a: The drain stops it together with every old allocation/),
  );
  expect(stdout).toContain("The canary is missing until the job is evaluated again.");
  await nomad.drain("a");
  await expect.poll(() => nomad.healthyNodes("solo")).toEqual(["b"]);
  await nomad.waitForEvaluations();
  expect((await nomad.allocs("solo")).filter((alloc) => alloc.DesiredStatus === "run")).toHaveLength(1);
  await runAdvisedCommand(nomad, "nomad job eval -detach solo");
  await expect.poll(() => nomad.healthyNodes("solo")).toEqual(["b", "b"]);
});

test("the what-if warns that a drain kills a long batch job", async ({ lab }) => {
  const { nomad, runCli } = await startCase(lab, "drain-under-long-batch");
  expect(await runCli("what-if --drain a --strict")).toEqual(
    exitsWith(1, /a batch allocation does not move.*killed and not replaced/),
  );
  await nomad.drain("a", -1);
  await expect.poll(() => nomad.allocs("render")).toMatchObject([{ DesiredStatus: "stop", ClientStatus: "complete" }]);
  await nomad.waitForEvaluations();
  expect(await nomad.healthyNodes("render")).toEqual([]);
});

test("the what-if names the service that a drained allocation preempts", async ({ lab, page }) => {
  const { nomad } = await startCase(lab, "drain-evicts-bystander");
  expect((await whatIf(lab, nomad, "a")).allocations).toMatchObject([
    { job: "wiki", outcome: "no_node", evicted_by: "checkout.main[0]" },
    { job: "checkout", outcome: "moves", to: "b" },
  ]);
  await page.goto(`${(await lab.serve(nomad.env)).url}/what-if?drain=a`);
  await expect(panel(page, "Lost allocations")).toContainText(/wiki.*Preempted by checkout/);
  await expect(panel(page, "Services that stay down").getByRole("link")).toHaveText(["wiki"]);
  await expect(panel(page, "Services that go down").getByRole("link")).toHaveText(["checkout"]);
  await saveScreenshots(page, "drain-evicts");
  await nomad.drain("a");
  await nomad.waitForPlacementFailure("wiki");
  await expect.poll(() => nomad.healthyNodes("checkout")).toEqual(["b"]);
});

test("a service whose allocations have all failed is critical, and the advised update fixes it", async ({
  lab,
  page,
}) => {
  const { nomad, runCli, findings } = await startCase(lab, "service-lost-its-allocations");
  expect(await runCli("findings --fail-on warning")).toEqual(
    exitsWith(1, /CRITICAL.*shop runs 0 of 2[^]*will not reschedule/),
  );
  await page.goto((await lab.serve(nomad.env)).url);
  await expect(headline(page)).toHaveText("shop runs 0 of 2 allocations");
  await saveScreenshots(page, "findings-failing");
  expect((await findings())[0].remedy.text).toContain("such as a new meta value");
  await nomad.update({ ...(await nomad.api<Job>("job/shop")), Meta: { release: "2" } });
  await expect.poll(() => nomad.healthyNodes("shop")).toEqual(["a", "b"]);
  await expect(headline(page)).toHaveText("The placement is healthy");
});

test("the advised command restarts a service that has used all its reschedule attempts", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "broken");
  const ReschedulePolicy = { Attempts: 1, Unlimited: false, Delay: 5 * SECOND, Interval: 3600 * SECOND };
  const group = { ReschedulePolicy, Update: { MaxParallel: 0 } };
  await nomad.register(service("shop", 1, 64, { job: { Meta: { "lab.fails_on": "broken" } }, group }));
  const { url } = await lab.serve(nomad.env);
  const { remedy } = await waitForFinding(url, {
    kind: "failing",
    message: expect.stringMatching(/will not reschedule it/),
  });
  await lab.addNodes(nomad, "working");
  await nomad.setEligibility("broken", "ineligible");
  await runAdvisedCommand(nomad, remedy.commands[1]);
  await expect.poll(() => nomad.healthyNodes("shop")).toEqual(["working"]);
});

test("a main task that is down while its sidecar runs is detected from both lists and events", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "a", "b");
  const server = await lab.serve(nomad.env, "--resync", "1h");
  await waitUntilReady(server.url);
  const [main] = (service("mesh", 2, 64).TaskGroups as { Tasks: object[] }[])[0].Tasks;
  const Tasks = [main, { ...main, Name: "proxy", Lifecycle: { Hook: "prestart", Sidecar: true } }];
  await nomad.deploy(service("mesh", 2, 64, { job: { Meta: { "lab.tasks": "crash" } }, group: { Tasks } }), 2);
  await waitForFinding(server.url, {
    kind: "failing",
    message: expect.stringMatching(/1 of 2.*main\[1] is waiting to restart/),
  });
  await expectMirrored(lab, server, nomad);
});

test("services in one of three datacenters are reported, and the advised spread fixes that", async ({ lab }) => {
  const { nomad, findings } = await startCase(lab, "one-datacenter-of-three");
  const [finding, ...others] = await findings();
  expect(finding).toMatchObject({ title: "mail and shop run in only one datacenter" });
  expect(others).toEqual([]);
  const { Spreads } = (await parseAdvisedHcl(nomad, finding.prevention[0].hcl)).TaskGroups[0];
  for (const job of ["mail", "shop"]) await nomad.deploy({ ...(await nomad.api<Job>(`job/${job}`)), Spreads }, 2);
  await expect.poll(async () => (await makePlan(lab, nomad)).moves).toHaveLength(2);
  expect(await applyPlan(lab, nomad, await makePlan(lab, nomad))).toMatchObject({ code: 0 });
  expect(await findings()).toEqual([]);
});

test("with fewer nodes than groups, the advised constraint leaves no group unplaced", async ({ lab }) => {
  const { nomad, findings } = await startCase(lab, "groups-share-one-node");
  await nomad.setEligibility("c", "ineligible");
  const finding = (await findings()).find(({ kind }) => kind === "stacking");
  const { Constraints } = await parseAdvisedHcl(nomad, finding?.prevention[0].hcl);
  await nomad.update({ ...(await nomad.api<Job>("job/ledger")), Constraints });
  await expect.poll(async () => (await nomad.healthyNodes("ledger")).join()).toMatch(/^a,[ab],b$/);
});

test("groups that all run on one node are reported, and the advised constraint spreads them", async ({ lab }) => {
  const { nomad, findings } = await startCase(lab, "groups-share-one-node");
  const [finding] = await findings();
  expect(finding.title).toBe("The groups of ledger all run on a");
  expect(finding.message).toContain("Nomad spreads each group separately");
  const { Constraints } = await parseAdvisedHcl(nomad, finding.prevention[0].hcl);
  await nomad.update({ ...(await nomad.api<Job>("job/ledger")), Constraints });
  await expect.poll(() => nomad.healthyNodes("ledger")).toEqual(["a", "b", "c"]);
  expect(await findings()).toEqual([]);
});

test("a service that is not on its preferred nodes is reported, and the linked plan moves it back", async ({ lab }) => {
  const { nomad, findings } = await startCase(lab, "affinity-fail-back");
  const [finding] = await findings();
  expect(finding).toMatchObject({ kind: "drift", title: "encoder is not on the nodes that it prefers" });
  await applyRemedy((await lab.serve(nomad.env)).url, finding);
  expect(await nomad.healthyNodes("encoder")).toEqual(["fast1", "fast2"]);
  expect(await findings()).toEqual([]);
});

test("jobs that are blocked by a drain are reported, and the advised command unblocks them", async ({ lab }) => {
  const { nomad, findings } = await startCase(lab, "blocked-by-own-drain");
  await expect.poll(async () => (await nomad.nodes()).some((node) => node.Drain)).toBe(false);
  const [finding] = await findings();
  expect(finding).toMatchObject({ kind: "blocked", cause: "drain", nodes: ["a"] });
  expect(finding.remedy.text).toBe("Make a eligible again when its maintenance is over.");
  await runAdvisedCommand(nomad, finding.remedy.commands[0]);
  await expect.poll(() => nomad.healthyNodes("shop", "mail")).toEqual(["a", "a", "b", "b"]);
});

test("a job that is blocked by fragmented memory is placed after the linked plan", async ({ lab }) => {
  const { nomad, findings } = await startCase(lab, "blocked-by-fragmentation");
  for (const scope of [[], ["--job", "report"]])
    expect((await makePlan(lab, nomad, ...scope)).moves).toMatchObject([{ job: "shop", to: "c", goal: "unblock" }]);
  const [finding] = await findings();
  expect(finding.remedy.links[0].href).toContain("goal=unblock");
  await applyRemedy((await lab.serve(nomad.env)).url, finding);
  await expect.poll(() => nomad.healthyNodes("report")).toHaveLength(1);
});

test("a canary that cannot get its static port is reported, with ways to fix it", async ({ lab }) => {
  const { runCli } = await startCase(lab, "canary-has-no-port");
  expect(await runCli("fit shop")).toEqual(
    exitsWith(1, /The canary of shop is blocked[^]*canary = 0.*dynamic port.*add a node/),
  );
  expect(await runCli("findings")).toEqual(exitsWith(0, /The canary of shop is blocked[^]*canary = 0/));
});

test("a constraint that compares text with a number is explained", async ({ lab }) => {
  const { runCli } = await startCase(lab, "text-against-a-number");
  expect(await runCli("fit charts")).toEqual(exitsWith(1, /“500MB” is not a number.*as text[^]*limit in bytes/));
});

test("a plan does not ask for consent that would not help", async ({ lab }) => {
  const { runCli } = await startCase(lab, "consent-that-cannot-help");
  for (const flags of ["", " --no-headroom"]) {
    const [code, text] = await runCli(`plan --goal pack${flags}`);
    expect([code, text]).toEqual(exitsWith(0, /No move can help/));
    expect(text).not.toMatch(/consent|--allow/);
  }
});

test("balance does not move allocations against their affinity", async ({ lab }) => {
  const { nomad, findings } = await startCase(lab, "balance-against-affinity");
  expect((await makePlan(lab, nomad)).moves).toEqual([]);
  expect((await findings()).filter((it) => it.severity !== "info")).toEqual([]);
});

test("a plan does not move an allocation to a node that is smaller than its memory_max", async ({ lab }) => {
  const { nomad } = await startCase(lab, "memory-max-above-node-size");
  expect((await makePlan(lab, nomad)).moves).toMatchObject([{ job: "shop" }, { job: "shop" }]);
});
