// Tests the side effects of fencing and unfencing nodes on jobs that a run does not move.

import { expectNoViolations, watchForViolations } from "../scenarios/referee.ts";
import { type Lab, expect, test } from "../support/fixtures.ts";
import { type Job, type Nomad, SECOND, service, systemJob } from "../support/nomad.ts";
import { headline, notices, saveScreenshots } from "../support/pages.ts";
import { startProxy } from "../support/proxy.ts";
import { applyPlan, crashWhileFenced, deployStacked, makePlan } from "../support/runs.ts";

const FAST_UPDATE = {
  MaxParallel: 1,
  MinHealthyTime: SECOND,
  HealthyDeadline: 2 * SECOND,
  ProgressDeadline: 6 * SECOND,
};
const NO_RESCHEDULING = { ReschedulePolicy: { Attempts: 0, Unlimited: false } };

/** Returns a new version of the job, which replaces its allocations. */
const newVersion = (job: Job, tasks = "run"): Job => ({ ...job, Meta: { "lab.tasks": tasks, release: "2" } });

const sysbatch = (name: string, job: object): Job =>
  systemJob(name, 10, {
    job: { Type: "sysbatch", Meta: { "lab.tasks": "finish" }, ...job },
    group: { Update: undefined },
  });

/** Makes a node ineligible and eligible again, as a fence does. */
async function toggleEligibility(nomad: Nomad, node: string): Promise<void> {
  await nomad.setEligibility(node, "ineligible");
  await nomad.setEligibility(node, "eligible");
}

/** Starts a cluster in which `ingress` runs on nodes 1 to 4, and makes a plan that moves a service from 5 to 6. */
async function startClusterWithIngress(lab: Lab) {
  const nomad = await lab.startNomad();
  const edge = ["1", "2", "3", "4"].map((name) => ({ name, class: "edge" }));
  const onEdge = (Operand: string) => ({ Constraints: [{ LTarget: "${node.class}", Operand, RTarget: "edge" }] });
  const ingress = systemJob("ingress", 100, { job: onEdge("="), group: { Update: FAST_UPDATE } });
  await lab.addNodes(nomad, ...edge, { name: "5", class: "core" });
  await nomad.deploy(service("web", 2, 100, { job: onEdge("!=") }), 2);
  await lab.addNodes(nomad, { name: "6", class: "core" });
  await nomad.deploy(ingress, 4);
  return { nomad, ingress, savedPlan: await makePlan(lab, nomad, "--goal", "stacking") };
}

test("no node is fenced if lifting the fence would roll out a system job's failed version", async ({ lab, page }) => {
  const { nomad, ingress, savedPlan } = await startClusterWithIngress(lab);
  await nomad.deployUntil(newVersion(ingress, "fail"), "failed");
  await nomad.waitForEvaluations();

  const { code, stderr } = await expectNoViolations(nomad, { ...savedPlan, moves: [] }, () =>
    applyPlan(lab, nomad, savedPlan),
  );
  expect(code, stderr).toBe(2);
  expect(stderr).toMatch(/until ingress is fixed.*Revert ingress/);
  expect(await makePlan(lab, nomad, "--goal", "stacking")).toMatchObject({
    moves: [],
    warnings: [expect.stringContaining("until ingress is fixed")],
  });
  await page.goto(`${(await lab.serve(nomad.env)).url}/rebalance?goal=stacking`);
  await expect(headline(page)).toHaveText("No move can be made until ingress is fixed");
  await saveScreenshots(page, "plan-blocked");
  const [violations] = await watchForViolations(nomad, [], () => toggleEligibility(nomad, "5"));
  expect(violations.join(), "lifting a fence does the predicted harm").toMatch(
    /^ingress.* was stopped without approval/,
  );

  await nomad.register(ingress);
  // Nomad may not start a deployment after a failed one, so evaluate the job until it runs on all nodes.
  await expect(async () => {
    await nomad.api("job/ingress/evaluate", { JobID: "ingress" });
    expect((await makePlan(lab, nomad, "--goal", "stacking")).moves).toHaveLength(1);
  }).toPass({ timeout: 90_000 });
});

test("recovery keeps a fence if lifting it would roll out a version that has failed since", async ({ lab, page }) => {
  const { nomad, ingress, savedPlan } = await startClusterWithIngress(lab);
  await crashWhileFenced(lab, nomad, JSON.stringify(savedPlan));
  await nomad.deployUntil(newVersion(ingress, "fail"), "failed");
  await nomad.waitForEvaluations();

  const { code, stderr } = await expectNoViolations(nomad, { ...savedPlan, moves: [] }, () =>
    lab.run(["recover"], nomad.env),
  );
  expect(code, stderr).toBe(2);
  expect(stderr).toContain("the fence stays until ingress is fixed");
  await page.goto((await lab.serve(nomad.env)).url);
  await expect(notices(page)).toContainText(/Do not lift the fence \(make the nodes eligible\) yet.*Revert ingress/);
  await saveScreenshots(page, "harmful-lift");
  expect(await nomad.ineligibleNodes()).toEqual(["5"]);

  await nomad.api("job/ingress", undefined, "DELETE");
  await expect.poll(() => nomad.ineligibleNodes(), { timeout: 60_000 }).toEqual([]);
});

test("among failed, paused, canary, sticky and crashing jobs, a run stops only approved allocations", async ({
  lab,
}) => {
  const nomad = await lab.startNomad();
  const hosts = ["failed", "collected", "paused", "canary", "sticky", "crashing"];
  const inDatacenters = (...Datacenters: string[]) => ({ Datacenters });
  await lab.addNodes(nomad, ...hosts.map((name) => ({ name, datacenter: name })), { name: "edge", datacenter: "edge" });
  // Each of these nodes has a job in the state that it is named after, and both allocations of a movable job.
  const jobInState = (name: string, group: object = {}) =>
    service(name, 3, 50, { job: inDatacenters(name), group: { Update: FAST_UPDATE, ...NO_RESCHEDULING, ...group } });
  const sidecar = { Name: "proxy", Driver: "raw_exec", Lifecycle: { Hook: "prestart", Sidecar: true } };
  const crashing = service("crashing", 2, 50, {
    job: { ...inDatacenters("crashing", "spare"), Meta: { "lab.tasks": "crash" } },
  });
  (crashing.TaskGroups as { Tasks: object[] }[])[0].Tasks.push({ ...sidecar, Config: { command: "sleep" } });
  const noDeadlines = { MaxParallel: 1, MinHealthyTime: SECOND };
  const jobs = {
    failed: jobInState("failed"),
    collected: jobInState("collected"),
    paused: jobInState("paused", { Update: noDeadlines }),
    canary: jobInState("canary", { Update: { ...noDeadlines, Canary: 1 } }),
    sticky: jobInState("sticky", { EphemeralDisk: { Sticky: true, SizeMB: 300 } }),
  };
  const ingress = systemJob("ingress", 50, { job: inDatacenters("edge"), group: { Update: FAST_UPDATE } });
  await Promise.all([
    ...Object.values(jobs).map((job) => nomad.deploy(job, 3)),
    ...hosts.map((name) => nomad.deploy(service(`by-${name}`, 2, 50, { job: inDatacenters(name, "spare") }), 2)),
    nomad.deploy(crashing, 2),
    nomad.deploy(ingress, 1),
    nomad.register(sysbatch("sweep", { Periodic: { Enabled: true, SpecType: "cron", Spec: "*/10 * * * * * *" } })),
  ]);
  await nomad.deployUntil(newVersion(jobs.collected, "fail"), "failed");
  await expect(async () => {
    await nomad.collectGarbage();
    expect(await nomad.api("job/collected/deployments")).not.toContainEqual(
      expect.objectContaining({ Status: "failed" }),
    );
  }).toPass();
  await Promise.all([
    nomad.deployUntil(newVersion(jobs.failed, "fail"), "failed"),
    nomad.deployUntil(newVersion(ingress, "fail"), "failed"),
    nomad.deployUntil(newVersion(jobs.canary), "running"),
    nomad
      .deployUntil(newVersion(jobs.paused, "stall"), "running")
      .then((id) => nomad.api(`deployment/pause/${id}`, { DeploymentID: id, Pause: true })),
  ]);
  await lab.addNodes(nomad, ...["spare-1", "spare-2"].map((name) => ({ name, datacenter: "spare" })));
  await nomad.waitForEvaluations();

  const fullPlan = await makePlan(lab, nomad, "--goal", "stacking");
  expect(fullPlan.moves.map((move) => move.job).sort()).toEqual(["by-canary", "by-crashing", "by-failed", "by-paused"]);
  const first = await expectNoViolations(nomad, fullPlan, () => applyPlan(lab, nomad, fullPlan));
  expect(first.code, first.stdout).toBe(0);
  const consent = ["--allow", "by-sticky.main[0]"];
  const rest = await makePlan(lab, nomad, "--goal", "stacking", ...consent);
  expect(rest.moves.find((move) => move.job === "by-sticky")?.consent).toEqual(["sticky_neighbour"]);
  const { code, stdout } = await expectNoViolations(nomad, rest, () => applyPlan(lab, nomad, rest, ...consent));
  expect(code, stdout).toBe(0);
  for (const name of hosts)
    expect(new Set(await nomad.healthyNodes(`by-${name}`)).size, name).toBe(name === "collected" ? 1 : 2);

  const hasFailedVersion = async () => (await nomad.allocs("collected")).some((alloc) => alloc.JobVersion === 1);
  await expect.poll(async () => nomad.collectGarbage().then(hasFailedVersion)).toBe(false);
  await toggleEligibility(nomad, "collected");
  await expect.poll(hasFailedVersion, "lifting a fence starts the failed version again").toBe(true);
});

test("a fence waits for a periodic sysbatch launch, and a launch during a fence is reported", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await deployStacked(lab, nomad, service("api", 2, 100), service("web", 2, 100));
  await nomad.register(sysbatch("sweep", { Periodic: { Enabled: true, SpecType: "cron", Spec: "*/20 * * * * * *" } }));
  await nomad.register(sysbatch("audit", { ParameterizedJob: {} }));
  const savedPlan = await makePlan(lab, nomad, "--goal", "stacking", "--job", "api");
  const fencedAt: number[] = [];
  const secondsSinceLaunch = () => (Date.now() / 1000) % 20;
  const beforeRequest = ({ url = "" }) => {
    if (url.includes("/eligibility")) fencedAt.push(secondsSinceLaunch());
    return true;
  };
  const env = { NOMAD_ADDR: await startProxy(lab, nomad, { beforeRequest }) };
  await expect.poll(() => secondsSinceLaunch() > 10 && secondsSinceLaunch() < 13, { intervals: [100] }).toBe(true);
  const first = await lab.run(["apply", "-", "--yes"], env, JSON.stringify(savedPlan));
  expect(first.code, first.stdout).toBe(0);
  expect(first.stdout).toContain("Waiting: sweep is due to launch around now");
  expect(fencedAt[0]).toBeGreaterThanOrEqual(2);
  const launched = (await nomad.api<{ JobID: string }[]>("allocations")).filter(({ JobID }) =>
    JobID.startsWith("sweep/"),
  );
  expect(launched.length).toBeGreaterThan(0);
  expect(launched.length % 3).toBe(0);

  await nomad.api("job/sweep?purge=true", undefined, "DELETE");
  const dispatch = async ({ url = "" }) => {
    if (!url.includes("/stop")) return true;
    await nomad.api("job/audit/dispatch", {});
    await nomad.waitForEvaluations();
    return true;
  };
  const rest = JSON.stringify(await makePlan(lab, nomad, "--goal", "stacking"));
  expect(
    await lab.run(
      ["apply", "-", "--yes"],
      { NOMAD_ADDR: await startProxy(lab, nomad, { beforeRequest: dispatch }) },
      rest,
    ),
  ).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(
      /The sysbatch job audit\/dispatch-\S+ was launched during a fence, and did not run on a\./,
    ),
  });
});
