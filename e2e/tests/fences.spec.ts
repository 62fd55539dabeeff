// Tests the size and cost of fences, and who may lift one.

import { expectNoViolations } from "../scenarios/referee.ts";
import type { Run, Runs } from "../support/api-types.ts";
import { expect, expectExitCode, test } from "../support/fixtures.ts";
import { type Nomad, SECOND, service, systemJob } from "../support/nomad.ts";
import { headline, notices, saveScreenshots } from "../support/pages.ts";
import { startProxy } from "../support/proxy.ts";
import { applyPlan, crashWhileFenced, deployStacked, makePlan } from "../support/runs.ts";
import { median } from "../support/stats.ts";

async function countTriggeredEvaluations(nomad: Nomad): Promise<number> {
  const all = await nomad.api<{ TriggeredBy: string }[]>("evaluations");
  return all.filter(({ TriggeredBy }) => ["node-update", "alloc-stop"].includes(TriggeredBy)).length;
}

const countEligibilityWrites = (log: string) => log.match(/audit: write="(fence|lift)"/g)?.length ?? 0;

test("with six of forty nodes empty, fences are small, cost what the plan says, and can be shared", async ({ lab }) => {
  const nomad = await lab.startNomad(0, { ALGORITHM: "spread" });
  lab.onCleanup(() => nomad.cluster("stop-server"));
  const nodes = Array.from({ length: 40 }, (_, number) => `n${number}`);
  await lab.addNodes(nomad, ...nodes.slice(0, 34));
  const task = { Resources: { CPU: 300, MemoryMB: 300 } };
  const jobs = Array.from({ length: 51 }, (_, job) => service(`job-${job}`, 4, 0, { task }));
  // Register one job at a time, so that each evaluation sees the load of the earlier jobs.
  for (const job of jobs) await nomad.register(job).then(() => nomad.waitForEvaluations());
  for (const job of jobs) await nomad.deploy(job, 4);
  await lab.addNodes(nomad, ...nodes.slice(34));
  await nomad.deploy(systemJob("agent", 10), 40);
  const balance = (moves: number, ...more: string[]) =>
    makePlan(lab, nomad, "--goal", "balance", "--max-moves", `${moves}`, ...more);
  // 29 nodes is the fence that leaves any five of the six empty nodes. Nodes with an allocation of the same group are
  // not candidates.
  expect(median((await balance(12)).moves.map((move) => move.fence.length))).toBeLessThanOrEqual(29);

  const singleMovePlan = await balance(1, "--exact");
  const before = await countTriggeredEvaluations(nomad);
  const singleMoveRun = await expectNoViolations(nomad, singleMovePlan, () => applyPlan(lab, nomad, singleMovePlan));
  const [{ fence, evaluations }] = singleMovePlan.moves;
  expect(singleMoveRun.stdout).toContain(
    `Making nodes briefly ineligible causes ${2 * fence.length} eligibility writes and about ${evaluations} evaluations`,
  );
  expectExitCode(singleMoveRun, 0);
  expect(countEligibilityWrites(singleMoveRun.stderr)).toEqual(2 * fence.length);
  expect((await countTriggeredEvaluations(nomad)) - before).toEqual(evaluations);

  const largerPlan = await balance(12);
  const parallelRun = await expectNoViolations(nomad, largerPlan, () =>
    applyPlan(lab, nomad, largerPlan, "--parallel", "4"),
  );
  expect(parallelRun.code, parallelRun.stdout).toBe(0);
  expect(parallelRun.stdout, "two stops behind one fence").toMatch(/Stopped .*\n.* was placed on .*\n.*Stopped /);
  expect(countEligibilityWrites(parallelRun.stderr)).toBeLessThan(
    largerPlan.moves.reduce((sum, move) => sum + 2 * move.fence.length, 0),
  );
});

test("a replacement avoids the node on which the previous allocation failed, as the plan predicts", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "liked");
  // With an affinity, Nomad scores every node, so its choice is certain.
  const Affinities = [{ LTarget: "${node.unique.name}", Operand: "=", RTarget: "liked", Weight: 100 }];
  const ReschedulePolicy = { Unlimited: true, Attempts: 0, Delay: 5 * SECOND, DelayFunction: "constant" };
  const job = { Affinities, Meta: { "lab.fails_on": "liked" } };
  await nomad.register(service("web", 2, 100, { job, group: { ReschedulePolicy, Update: { MaxParallel: 0 } } }));
  await expect
    .poll(async () => (await nomad.allocs("web")).filter((it) => it.ClientStatus === "failed").length)
    .toBeGreaterThan(1);
  await nomad.setEligibility("liked", "ineligible");
  await lab.addNodes(nomad, "a");
  await expect.poll(() => nomad.healthyNodes("web")).toEqual(["a", "a"]);
  await lab.addNodes(nomad, "b");
  await nomad.setEligibility("liked", "eligible");
  await nomad.waitForEvaluations();
  const savedPlan = await makePlan(lab, nomad);
  expect(savedPlan.moves).toMatchObject([{ to: "b", chance_of_to: 1, fence: ["a"] }]);
  expectExitCode(await applyPlan(lab, nomad, savedPlan), 0);
  expect(await nomad.healthyNodes("web")).toEqual(["a", "b"]);
});

test("an old fence is lifted only when an operator confirms it", async ({ lab, page }) => {
  const nomad = await lab.startNomad();
  await deployStacked(lab, nomad, service("web", 2, 100));
  const savedPlan = JSON.stringify(await makePlan(lab, nomad, "--exact"));
  await crashWhileFenced(lab, nomad, savedPlan);
  const fenced = await nomad.ineligibleNodes();
  // Make the node events look an hour older.
  const older = (_: string, time: string) => `"Timestamp":"${new Date(Date.parse(time) - 3.6e6).toISOString()}"`;
  const env = {
    NOMAD_ADDR: await startProxy(lab, nomad, { rewrite: (body) => body.replaceAll(/"Timestamp":"(2[^"]+)"/g, older) }),
  };

  const { url } = await lab.serve(env);
  const unattended = await lab.run(["recover"], env);
  expect(unattended.code, unattended.stderr).toBe(2);
  expect(unattended.stderr).toMatch(/fenced for 6\d min.*--keep-ineligible/);
  expectExitCode(await lab.run(["apply", "-", "--yes"], env, savedPlan), 4);
  expect(await nomad.ineligibleNodes()).toEqual(fenced);
  await page.goto(url);
  await expect(notices(page)).toContainText("Plimsoll does not lift it automatically");
  await saveScreenshots(page, "old-fence");

  const terminal = lab.startAtTerminal(["recover"], env);
  await terminal.waitForOutput(/Type yes to lift the fence, or the names/);
  terminal.type("a\n");
  expectExitCode(await terminal.exited, 0);
  expect(await nomad.ineligibleNodes()).toEqual(["a"]);
  expect(fenced.length).toBe(2);
  await expect(notices(page)).toBeEmpty();
});

test("a run succeeds when each request is first rejected with 429", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await deployStacked(lab, nomad, service("web", 2, 100));
  const savedPlan = await makePlan(lab, nomad);
  const throttled = new Set<string>();
  const respond = ({ method, url }: { method?: string; url?: string }): [number, string] | undefined => {
    const request = `${method} ${url}`;
    if (throttled.has(request)) return undefined;
    throttled.add(request);
    return [429, "Your IP is issuing too many requests"];
  };
  const env = { NOMAD_ADDR: await startProxy(lab, nomad, { respond }) };
  const { code, stderr } = await lab.run(["apply", "-", "--yes"], env, JSON.stringify(savedPlan));
  expect(code, stderr).toBe(0);
  expect(
    [...throttled].some((request) => request.includes("/stop")),
    stderr,
  ).toBe(true);
  const read = async <T>(...args: string[]) =>
    JSON.parse((await lab.run(["runs", "--json", ...args], env)).stdout) as T;
  expect((await read<Run>((await read<Runs>()).runs[0].id)).moves).toMatchObject([{ stage: "healthy" }]);
});

test("a server that cannot read the journals says that an ineligible node may be fenced", async ({ lab, page }) => {
  const nomad = await lab.startClusterWithGap({ ACL: "true" });
  const rules = 'node { policy = "read" }\nnamespace "*" { capabilities = ["list-jobs", "read-job"] }';
  const { url } = await lab.serve({ ...nomad.env, NOMAD_TOKEN: await nomad.createToken(rules) });
  await page.goto(url);
  await expect(headline(page)).toContainText("autoscaler");
  await expect(notices(page)).toBeEmpty();
  await nomad.setEligibility("full", "ineligible");
  await expect(notices(page)).toContainText("A rebalance run may have fenced full");
});
