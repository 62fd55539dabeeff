// What a fence and its lift do to jobs that a run does not move.

import { refereed, watched } from "../proofs/referee.ts";
import { type Lab, expect, test } from "../support/fixtures.ts";
import { type Job, type Nomad, SECOND, service, system } from "../support/nomad.ts";
import { headline, notices, screenshots } from "../support/pages.ts";
import { proxy } from "../support/proxy.ts";
import { apply, plan, stacked } from "../support/runs.ts";

const QUICK = { MaxParallel: 1, MinHealthyTime: SECOND, HealthyDeadline: 2 * SECOND, ProgressDeadline: 6 * SECOND };
const NO_RESCHEDULING = { ReschedulePolicy: { Attempts: 0, Unlimited: false } };

/** Another version, which replaces the allocations of the job. */
const changed = (job: Job, tasks = "run"): Job => ({ ...job, Meta: { "lab.tasks": tasks, release: "2" } });

const sysbatch = (name: string, job: object): Job =>
  system(name, 10, {
    job: { Type: "sysbatch", Meta: { "lab.tasks": "finish" }, ...job },
    group: { Update: undefined },
  });

/** What a lift does, by hand. */
async function toggle(nomad: Nomad, node: string): Promise<void> {
  await nomad.setEligibility(node, "ineligible");
  await nomad.setEligibility(node, "eligible");
}

/** `ingress` runs on the nodes 1 to 4, and the plan moves a service from 5 to 6. */
async function besideIngress(lab: Lab) {
  const nomad = await lab.nomad();
  const edge = ["1", "2", "3", "4"].map((name) => ({ name, class: "edge" }));
  const onEdge = (Operand: string) => ({ Constraints: [{ LTarget: "${node.class}", Operand, RTarget: "edge" }] });
  const ingress = system("ingress", 100, { job: onEdge("="), group: { Update: QUICK } });
  await lab.join(nomad, ...edge, { name: "5", class: "core" });
  await nomad.deploy(service("web", 2, 100, { job: onEdge("!=") }), 2);
  await lab.join(nomad, { name: "6", class: "core" });
  await nomad.deploy(ingress, 4);
  return { nomad, ingress, saved: await plan(lab, nomad, "--goal", "stacking") };
}

test("no fence is set while lifting it would spread a system job's failed version", async ({ lab, page }) => {
  const { nomad, ingress, saved } = await besideIngress(lab);
  await nomad.deployUntil(changed(ingress, "fail"), "failed");
  await nomad.untilEvaluated();

  const { code, stderr } = await refereed(nomad, { ...saved, moves: [] }, () => apply(lab, nomad, saved));
  expect([code, stderr]).toEqual([2, expect.stringMatching(/until ingress is fixed.*Revert ingress/)]);
  expect(await plan(lab, nomad, "--goal", "stacking")).toMatchObject({
    moves: [],
    warnings: [expect.stringContaining("until ingress is fixed")],
  });
  await page.goto(`${(await lab.serve(nomad.env)).url}/rebalance?goal=stacking`);
  await expect(headline(page)).toHaveText("No move can be made until ingress is fixed");
  await screenshots(page, "plan-blocked");
  const [broken] = await watched(nomad, [], () => toggle(nomad, "5"));
  expect(broken.join(), "what was predicted").toMatch(/^ingress.* was stopped without approval/);

  await nomad.register(ingress);
  // Nomad may start no deployment after a failed one, so it is evaluated until it is whole.
  await expect(async () => {
    await nomad.api("job/ingress/evaluate", { JobID: "ingress" });
    expect((await plan(lab, nomad, "--goal", "stacking")).moves).toHaveLength(1);
  }).toPass({ timeout: 90_000 });
});

test("recovery leaves a fence whose lift would spread a version that has failed since", async ({ lab, page }) => {
  const { nomad, ingress, saved } = await besideIngress(lab);
  const gate = async ({ url }: { url?: string }) => !url?.includes("/stop") || (await run.stop("SIGKILL"), false);
  const through = { NOMAD_ADDR: await proxy(lab, nomad, { gate }) };
  const run = lab.start(["apply", "-", "--yes"], through, JSON.stringify(saved));
  await run.ended;
  await nomad.deployUntil(changed(ingress, "fail"), "failed");
  await nomad.untilEvaluated();

  const { code, stderr } = await refereed(nomad, { ...saved, moves: [] }, () => lab.run(["recover"], nomad.env));
  expect([code, stderr]).toEqual([2, expect.stringContaining("the fence stays until ingress is fixed")]);
  await page.goto((await lab.serve(nomad.env)).url);
  await expect(notices(page)).toContainText(/Do not lift the fence yet.*Revert ingress/);
  await screenshots(page, "harmful-lift");
  expect(await nomad.ineligible()).toEqual(["5"]);

  await nomad.api("job/ingress", undefined, "DELETE");
  await expect.poll(() => nomad.ineligible(), { timeout: 60_000 }).toEqual([]);
});

test("among jobs in every awkward state, a run stops only what was approved", async ({ lab }) => {
  const nomad = await lab.nomad();
  const hosts = ["failed", "collected", "paused", "canary", "sticky", "crashing"];
  const within = (...Datacenters: string[]) => ({ Datacenters });
  await lab.join(nomad, ...hosts.map((name) => ({ name, datacenter: name })), { name: "edge", datacenter: "edge" });
  // Each of these nodes has a job in that state, and both allocations of a job that could move.
  const awkward = (name: string, group: object = {}) =>
    service(name, 3, 50, { job: within(name), group: { Update: QUICK, ...NO_RESCHEDULING, ...group } });
  const sidecar = { Name: "proxy", Driver: "raw_exec", Lifecycle: { Hook: "prestart", Sidecar: true } };
  const crashing = service("crashing", 2, 50, {
    job: { ...within("crashing", "spare"), Meta: { "lab.tasks": "crash" } },
  });
  (crashing.TaskGroups as { Tasks: object[] }[])[0].Tasks.push({ ...sidecar, Config: { command: "sleep" } });
  const patient = { MaxParallel: 1, MinHealthyTime: SECOND };
  const jobs = {
    failed: awkward("failed"),
    collected: awkward("collected"),
    paused: awkward("paused", { Update: patient }),
    canary: awkward("canary", { Update: { ...patient, Canary: 1 } }),
    sticky: awkward("sticky", { EphemeralDisk: { Sticky: true, SizeMB: 300 } }),
  };
  const ingress = system("ingress", 50, { job: within("edge"), group: { Update: QUICK } });
  await Promise.all([
    ...Object.values(jobs).map((job) => nomad.deploy(job, 3)),
    ...hosts.map((name) => nomad.deploy(service(`by-${name}`, 2, 50, { job: within(name, "spare") }), 2)),
    nomad.deploy(crashing, 2),
    nomad.deploy(ingress, 1),
    nomad.register(sysbatch("sweep", { Periodic: { Enabled: true, SpecType: "cron", Spec: "*/10 * * * * * *" } })),
  ]);
  await nomad.deployUntil(changed(jobs.collected, "fail"), "failed");
  await expect(async () => {
    await nomad.collectGarbage();
    expect(await nomad.api("job/collected/deployments")).not.toContainEqual(
      expect.objectContaining({ Status: "failed" }),
    );
  }).toPass();
  await Promise.all([
    nomad.deployUntil(changed(jobs.failed, "fail"), "failed"),
    nomad.deployUntil(changed(ingress, "fail"), "failed"),
    nomad.deployUntil(changed(jobs.canary), "running"),
    nomad
      .deployUntil(changed(jobs.paused, "stall"), "running")
      .then((id) => nomad.api(`deployment/pause/${id}`, { DeploymentID: id, Pause: true })),
  ]);
  await lab.join(nomad, ...["spare-1", "spare-2"].map((name) => ({ name, datacenter: "spare" })));
  await nomad.untilEvaluated();

  const whole = await plan(lab, nomad, "--goal", "stacking");
  expect(whole.moves.map((move) => move.job).sort()).toEqual([
    "by-canary",
    "by-crashing",
    "by-failed",
    "by-paused",
    "crashing",
  ]);
  await refereed(nomad, whole, async () => {
    const first = lab.start(["apply", "-", "--yes"], nomad.env, JSON.stringify(whole));
    await first.printed(/Waiting: crashing\.main\[1\] has a task that is not running \(main\)/);
    expect((await first.stop("SIGINT")).code).toBe(3);
  });
  const consent = ["--allow", "by-sticky.main[0]"];
  const rest = await plan(lab, nomad, "--goal", "stacking", "--exclude", "crashing", ...consent);
  expect(rest.moves.find((move) => move.job === "by-sticky")?.consent).toEqual(["sticky_neighbour"]);
  const { code, stdout } = await refereed(nomad, rest, () => apply(lab, nomad, rest, ...consent));
  expect(code, stdout).toBe(0);
  for (const name of hosts)
    expect(new Set(await nomad.healthy(`by-${name}`)).size, name).toBe(name === "collected" ? 1 : 2);

  const hasFailedVersion = async () => (await nomad.allocs("collected")).some((alloc) => alloc.JobVersion === 1);
  await expect.poll(async () => nomad.collectGarbage().then(hasFailedVersion)).toBe(false);
  await toggle(nomad, "collected");
  await expect.poll(hasFailedVersion, "a lift starts the failed version again").toBe(true);
});

test("a fence waits for a periodic sysbatch launch, and one that falls behind it is named", async ({ lab }) => {
  const nomad = await lab.nomad();
  await stacked(lab, nomad, service("api", 2, 100), service("web", 2, 100));
  await nomad.register(sysbatch("sweep", { Periodic: { Enabled: true, SpecType: "cron", Spec: "*/20 * * * * * *" } }));
  await nomad.register(sysbatch("audit", { ParameterizedJob: {} }));
  const [saved, fencedAt] = [await plan(lab, nomad, "--goal", "stacking", "--job", "api"), [] as number[]];
  const second = () => (Date.now() / 1000) % 20;
  const gate = ({ url = "" }) => (url.includes("/eligibility") && fencedAt.push(second()), true);
  const env = { NOMAD_ADDR: await proxy(lab, nomad, { gate }) };
  await expect.poll(() => second() > 10 && second() < 13, { intervals: [100] }).toBe(true);
  const first = await lab.run(["apply", "-", "--yes"], env, JSON.stringify(saved));
  expect([first.code, first.stdout]).toEqual([0, expect.stringContaining("Waiting: a launch of sweep is too close")]);
  expect(fencedAt[0]).toBeGreaterThanOrEqual(2);
  const launched = (await nomad.api<{ JobID: string }[]>("allocations")).filter(({ JobID }) =>
    JobID.startsWith("sweep/"),
  );
  expect([launched.length > 0, launched.length % 3]).toEqual([true, 0]);

  await nomad.api("job/sweep?purge=true", undefined, "DELETE");
  const dispatch = async ({ url = "" }) => {
    if (!url.includes("/stop")) return true;
    await nomad.api("job/audit/dispatch", {});
    await nomad.untilEvaluated();
    return true;
  };
  const rest = JSON.stringify(await plan(lab, nomad, "--goal", "stacking"));
  expect(
    await lab.run(["apply", "-", "--yes"], { NOMAD_ADDR: await proxy(lab, nomad, { gate: dispatch }) }, rest),
  ).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(
      /The sysbatch job audit\/dispatch-\S+ was launched during a fence, and did not run on a\./,
    ),
  });
});
