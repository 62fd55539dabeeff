// Tests start-first moves at the command line and through the API: undoing them, leftover pins, rights and refusals.

import type { IncomingMessage } from "node:http";
import type { Runs } from "../support/api-types.ts";
import { type Lab, expect, expectExitCode, getJson, test } from "../support/fixtures.ts";
import { type Job, type Nomad, SECOND, nomadBinary, readPolicy, service } from "../support/nomad.ts";
import {
  START_FIRST,
  deployStable,
  isPinned,
  isRegistration,
  liveAllocs,
  liveIds,
  previewMove,
  readJob,
  specification,
  waitUntilStable,
} from "../support/pins.ts";
import { limitToNamespace, startProxy } from "../support/proxy.ts";
import { makePlan, postAsOperator } from "../support/runs.ts";

/** Matches the version that an owner deploys during a move, without any pin. */
const OWNERS_VERSION = { TaskGroups: [{ Constraints: null, Tasks: [{ Env: { RELEASE: "2" } }] }] };

/** Places all allocations of these jobs on the node `a`, and then adds the node `b`. */
async function deployOnFirstNode(lab: Lab, nomad: Nomad, ...jobs: Job[]): Promise<void> {
  await lab.addNodes(nomad, "a");
  await deployStable(nomad, ...jobs);
  await lab.addNodes(nomad, "b");
}

/** Returns a function that expects the job and its allocations to be as they are now. */
async function rememberJob(nomad: Nomad, job: Job): Promise<() => Promise<void>> {
  const read = async () => [specification(await readJob(nomad, job)), await liveIds(nomad, job)];
  const before = await read();
  return () => expect.poll(read).toEqual(before);
}

/** Builds a job with the groups `main` and `other`. */
function withSecondGroup(name: string, other: object, main: object = {}): Job {
  const jobs = [service(name, 1, 16, { group: main }), service(name, 1, 16, { group: { Name: "other", ...other } })];
  return { ...jobs[0], TaskGroups: jobs.flatMap(({ TaskGroups }) => TaskGroups as object[]) };
}

const moveToB = (alloc: string) => ["move", alloc, "--to", "b", ...START_FIRST, "--yes"];

const waitForCanary = (nomad: Nomad, job: Job) =>
  expect.poll(async () => (await liveAllocs(nomad, job)).map(({ NodeName }) => NodeName)).toContain("b");

test("a canary that fails is stopped, and the old allocation runs on", async ({ lab }) => {
  const nomad = await lab.startNomad();
  const job = service("web", 1, 64, { job: { Meta: { "lab.fails_on": "b" } } });
  await deployOnFirstNode(lab, nomad, job);
  const expectUnchanged = await rememberJob(nomad, job);
  const result = await lab.run(moveToB("web"), nomad.env);
  expectExitCode(result, 1);
  expect(result.stdout).toMatch(/undone/);
  expect(await nomad.allocs("web")).toContainEqual(expect.objectContaining({ NodeName: "b", ClientStatus: "failed" }));
  await expectUnchanged();
});

test("jobs are pinned in parallel, and Ctrl-C or Stop before the promotion undoes their moves", async ({ lab }) => {
  const nomad = await lab.startNomad();
  const jobs = ["api", "web"].map((name) => service(name, 2, 64, { job: { Meta: { "lab.stalls_on": "b" } } }));
  await deployOnFirstNode(lab, nomad, ...jobs);
  const checks = await Promise.all(jobs.map((job) => rememberJob(nomad, job)));
  const spread = () => makePlan(lab, nomad, "--goal", "stacking", ...START_FIRST);

  const apply = lab.start(["apply", "-", "--yes", "--parallel", "2"], nomad.env, JSON.stringify(await spread()));
  for (const job of jobs) await waitForCanary(nomad, job);
  expect(await Promise.all(jobs.map((job) => isPinned(nomad, job)))).toEqual([true, true]);
  expectExitCode(await apply.stop("SIGINT"), 3);
  for (const expectUnchanged of checks) await expectUnchanged();

  for (const job of jobs) await waitUntilStable(nomad, job);
  const { url } = await lab.serve(nomad.env);
  const plan = await spread();
  const started = await postAsOperator(url, "runs", plan);
  const { id, error } = (await started.json()) as { id: string; error?: string };
  expect(started.status, error).toBe(201);
  await waitForCanary(nomad, { ID: plan.moves[0].job });
  expect((await postAsOperator(url, `runs/${id}/stop`)).status).toBe(202);
  await expect.poll(async () => (await getJson<Runs>(`${url}/api/v1/runs`)).runs[0].outcome).toBe("stopped");
  for (const expectUnchanged of checks) await expectUnchanged();
});

/** Deploys one job for each of a move's two registrations, and returns each with its owner's next version. */
async function deployJobsToOvertake(lab: Lab, nomad: Nomad) {
  const names = ["at-pin", "at-restore"];
  await deployOnFirstNode(lab, nomad, ...names.map((name) => service(name, 1, 64)));
  return names.map((name, earlierRegistrations) => ({
    name,
    earlierRegistrations,
    Job: service(name, 1, 64, { task: { Env: { RELEASE: "2" } } }),
  }));
}

test("an owner's version that ties with the pin or the restore is put back", async ({ lab }) => {
  const nomad = await lab.startNomad();
  for (const { name, Job, earlierRegistrations } of await deployJobsToOvertake(lab, nomad)) {
    let registrations = 0;
    let tied: IncomingMessage | undefined;
    const beforeRequest = async (request: IncomingMessage) => {
      if (!isRegistration(request) || registrations++ !== earlierRegistrations) return true;
      tied = request;
      await nomad.api("jobs", { Job });
      return true;
    };
    // In a tie, Nomad checks both indexes before it writes either version. That cannot be forced, so skip the check.
    const rewriteRequest = (body: string, request: IncomingMessage) =>
      request === tied ? body.replace('"EnforceIndex":true', '"EnforceIndex":false') : body;
    const NOMAD_ADDR = await startProxy(lab, nomad, { beforeRequest, rewriteRequest });
    const { stdout, stderr } = await lab.run(moveToB(name), { NOMAD_ADDR });
    // The owner's version, the one that overwrote it, and the owner's again.
    const Version = earlierRegistrations + 3;
    expect(await readJob(nomad, Job), stdout + stderr).toMatchObject({ ...OWNERS_VERSION, Version });
  }
});

test("an owner's version that Nomad replaces with the pin or the restore is put back", async ({ lab }) => {
  const nomad = await lab.startNomad();
  for (const { name, Job, earlierRegistrations } of await deployJobsToOvertake(lab, nomad)) {
    let registrations = 0;
    let hiddenBy: number | undefined;
    // A deployment that succeeds late marks its version stable, and Nomad then makes that version the current one.
    const beforeResponse = async (request: IncomingMessage) => {
      if (!isRegistration(request) || registrations++ !== earlierRegistrations) return true;
      await nomad.api("jobs", { Job });
      for (const Stable of [false, true])
        await nomad.api(`job/${name}/stable`, { JobID: name, JobVersion: registrations, Stable });
      hiddenBy = (await readJob(nomad, Job)).Version;
      return true;
    };
    const NOMAD_ADDR = await startProxy(lab, nomad, { beforeResponse });
    const { stdout, stderr } = await lab.run(moveToB(name), { NOMAD_ADDR });
    expect(hiddenBy).toBe(earlierRegistrations + 1);
    expect(await readJob(nomad, Job), stdout + stderr).toMatchObject(OWNERS_VERSION);
  }
});

test("a pin without a journal is reported, and is restored by `recover` or by a server", async ({ lab }) => {
  const nomad = await lab.startNomad();
  const jobs = ["by-command", "by-server"].map((name) => service(`${name}:web`, 1, 64));
  await deployOnFirstNode(lab, nomad, ...jobs);

  /** Crashes a move, and deletes its journal. Each job has its own lock, so that both expire at the same time. */
  const leavePinned = async (job: Job) => {
    const namespace = job.Namespace ?? "";
    const beforeRequest = async (request: IncomingMessage) => {
      limitToNamespace(request, namespace);
      if (!request.url?.includes("/pause/")) return true;
      await child.stop("SIGKILL");
      return false;
    };
    const env = { NOMAD_ADDR: await startProxy(lab, nomad, { beforeRequest }), PLIMSOLL_STATE_NAMESPACE: namespace };
    const child = lab.start(moveToB("web"), env);
    expect(await child.exited).toMatchObject({ code: null });
    const journals = await nomad.api<{ Path: string }[]>(`vars?prefix=plimsoll/runs&namespace=${namespace}`);
    expect(journals).not.toEqual([]);
    for (const { Path } of journals) await nomad.api(`var/${Path}?namespace=${namespace}`, undefined, "DELETE");
    return env;
  };
  const checks = await Promise.all(jobs.map((job) => rememberJob(nomad, job)));
  const [forCommand, forServer] = await Promise.all(jobs.map(leavePinned));

  const { url } = await lab.serve(nomad.env, "--read-only");
  const leftoverPins = async () =>
    /^plimsoll_leftover_pins\S* (\d+)$/m.exec(await (await fetch(`${url}/metrics`)).text())?.[1];
  const overview = async () => (await fetch(`${url}/api/v1/view?link=/`)).text();
  await expect.poll(leftoverPins).toBe("2");
  await expect.poll(overview).toContain("by-command/web and by-server/web are still pinned by a start-first move.");

  await lab.serve(forServer);
  const recovered = await lab.run(["recover"], forCommand);
  expectExitCode(recovered, 0);
  expect(recovered.stdout).toContain("Restored by-command/web, which was still pinned.");
  for (const expectUnchanged of checks) await expectUnchanged();
  await expect.poll(leftoverPins).toBe("0");
  await expect.poll(overview).not.toContain("still pinned");
});

test("the start-first policy is enough for a move, and the pre-flight and doctor name what another lacks", async ({
  lab,
}) => {
  const nomad = await lab.startNomad(0, { ACL: "true" });
  const job = service("shop:team/web", 1, 64);
  await deployOnFirstNode(lab, nomad, job);
  const [startFirst, operate] = await Promise.all(
    ["start-first", "operate"].map(async (name) => ({
      ...nomad.env,
      NOMAD_TOKEN: await nomad.createToken(readPolicy(name)),
    })),
  );
  expectExitCode(await lab.run(["doctor", "--method", "start-first"], startFirst), 0);
  expectExitCode(await lab.run(["doctor", "--operate"], startFirst), 1);
  const diagnosis = await lab.run(["doctor", "--method", "start-first"], operate);
  expectExitCode(diagnosis, 1);
  expect(diagnosis.stdout).toMatch(/^FAILED +start-first .*start-first\.policy\.hcl.*"submit-job"/ms);

  const refused = await lab.run(moveToB("team/web"), operate);
  expectExitCode(refused, 2);
  expect(refused.stdout).toMatch(/FAILED .* is missing submit-job in the namespace shop.*start-first\.policy\.hcl/);
  expect(await readJob(nomad, job)).toMatchObject({ Version: 0 });

  expectExitCode(await lab.run(moveToB("team/web"), startFirst), 0);
  expect(await nomad.healthyNodes("team/web")).toEqual(["b"]);
});

test("`move` lists the nodes, explains a refusal, and changes nothing without consent", async ({ lab }) => {
  const nomad = await lab.startNomad();
  const job = service("web", 1, 1024, { job: { Datacenters: ["dc1"] } });
  await deployOnFirstNode(lab, nomad, job, service("pair", 2, 64));
  const others = [
    { name: "big", memory: 8192 },
    { name: "small", memory: 512 },
    { name: "far", datacenter: "dc2" },
  ];
  await lab.addNodes(nomad, ...others, "closed");
  await nomad.setEligibility("closed", "ineligible");
  const expectUnchanged = await rememberJob(nomad, job);
  const expectMove = async (args: string[], code: number, output: RegExp) => {
    const result = await lab.run(["move", ...args], nomad.env);
    expectExitCode(result, code);
    expect(result.stdout + result.stderr).toMatch(output);
  };

  const report = await previewMove(lab, nomad.env, "web.main[0]", "--to", "b", ...START_FIRST);
  expect(report.plan?.moves).toMatchObject([{ from: "a", to: "b", method: "start-first", consent: ["overlap"] }]);
  const memoryAfter = Object.fromEntries(report.destinations.map(({ name, after }) => [name, after.memory]));
  expect(memoryAfter).toEqual({ b: 0.25, big: 0.125 });
  expect(report.refused.flatMap(({ nodes }) => nodes.map(({ name }) => name)).sort()).toEqual([
    "closed",
    "far",
    "small",
  ]);

  const listed = /It fits on 2 nodes.* > b +CPU.*memory +0% to +25%.*It cannot go to these:.*Nothing was changed/s;
  await expectMove(["web", "--to", "b", ...START_FIRST, "--dry-run", "--yes"], 0, listed);
  await expectMove(["web", "--to", "small", "--yes"], 2, /cannot go to small.*512 MB short of memory/s);
  await expectMove(["web", "--to", "closed", "--json"], 2, /closed is ineligible/);
  await expectMove(["web", "--to", "a", "--yes"], 2, /is already on a/);
  await expectMove(["web", "--to", "nowhere", "--yes"], 2, /There is no node named nowhere/i);
  await expectMove(["pair", "--yes"], 2, /names 2 allocations/);
  await expectMove(["web", "--yes"], 2, /nothing was changed; pass --accept downtime/);
  await expectMove(["web", "--method", "start-first", "--yes"], 2, /nothing was changed; pass --accept overlap/);
  await expectMove(["web", ...START_FIRST], 2, /--yes|not confirmed/);
  await expectUnchanged();
  expect([(await readJob(nomad, job)).Version, await nomad.api("vars")]).toEqual([0, []]);

  await expectMove(["web", "--to", "big", "--accept", "downtime", "--yes"], 0, /Done: web\S* now runs on big/);
  expect([(await readJob(nomad, job)).Version, await nomad.healthyNodes("web")]).toEqual([0, ["big"]]);
});

test("a job that a pin could harm falls back to stop-first, with the reason", async ({ lab }) => {
  const nomad = await lab.startNomad(0, { NOMAD: nomadBinary("1.7.7") });
  const node = (name: string) => ({ name, meta: { rack: "r1" }, attributes: { "nomad.version": "1.7.7" } });
  const Checks = [{ Type: "http", Path: "/${NOMAD_ALLOC_INDEX}", Interval: SECOND, Timeout: SECOND }];
  const interpolated = {
    Networks: [{ DynamicPorts: [{ Label: "http" }] }],
    Services: [{ Name: "web", Provider: "nomad", PortLabel: "http", Checks }],
  };
  const onePerRack = { Constraints: [{ LTarget: "${meta.rack}", Operand: "distinct_property" }] };
  const jobs: [Job, string][] = [
    [withSecondGroup("no-deployments", { Update: { MaxParallel: 0 } }), "max_parallel = 0"],
    [withSecondGroup("manual", { Update: { HealthCheck: "manual" } }), 'health_check = "manual"'],
    [withSecondGroup("interpolated", interpolated), "in a Nomad check"],
    [service("one-per-rack", 1, 16, { group: onePerRack }), "distinct_property"],
    [service("never-twice", 1, 16, { group: { StopAfterClientDisconnect: 60 * SECOND } }), "must never run twice"],
    [service("unstable", 1, 16), "not marked stable"],
  ];
  await lab.addNodes(nomad, node("a"));
  await deployStable(nomad, ...jobs.map(([job]) => job));
  await nomad.api("job/unstable/stable", { JobID: "unstable", JobVersion: 0, Stable: false });
  await lab.addNodes(nomad, node("b"));
  for (const [{ ID }, reason] of jobs) {
    const report = await previewMove(lab, nomad.env, `${ID}.main[0]`, ...START_FIRST, "--accept", "downtime");
    expect
      .soft(report.plan?.moves ?? report.answer, ID)
      .toMatchObject([{ method: "stop-first", fallback: expect.stringContaining(reason) }]);
  }
});

test("`job plan` holds back a pin that a last-moment change has made harmful", async ({ lab }) => {
  const nomad = await lab.startNomad();
  const onTier = (RTarget: string) => ({ Constraints: [{ LTarget: "${meta.tier}", Operand: "=", RTarget }] });
  const onWebTier = (name: string) => ({ name, meta: { tier: "web" } });
  const job = withSecondGroup("shop", onTier("db"), onTier("web"));
  await lab.addNodes(nomad, onWebTier("a"));
  const database = await lab.addNodes(nomad, { name: "db", meta: { tier: "db" } });
  await deployStable(nomad, job);
  await lab.addNodes(nomad, onWebTier("b"));
  const expectUnchanged = await rememberJob(nomad, job);

  /** Makes the change after the run has checked the cluster, just before it asks Nomad for a plan. */
  const expectHeldBack = async (change: () => Promise<unknown>, reason: string) => {
    let hasJournal = false;
    let changed: Promise<unknown> | undefined;
    const beforeRequest = async ({ method, url = "" }: IncomingMessage) => {
      hasJournal ||= method === "PUT" && url.includes("plimsoll/runs/");
      if (hasJournal && url.includes("/plan?")) await (changed ??= change());
      return true;
    };
    const result = await lab.run(moveToB("shop.main[0]"), {
      NOMAD_ADDR: await startProxy(lab, nomad, { beforeRequest }),
    });
    expectExitCode(result, 1);
    expect(result.stdout).toContain(reason);
    expect(await readJob(nomad, job)).toMatchObject({ Version: 0 });
    await expectUnchanged();
  };
  await expectHeldBack(() => nomad.setEligibility("b", "ineligible"), "Nomad would not place the replacement");
  await nomad.setEligibility("b", "eligible");
  const changeTier = () => database.stop().then(() => lab.addNodes(nomad, { name: "db", meta: { tier: "cache" } }));
  await expectHeldBack(changeTier, "a new version would restart allocations of the group other");
});
