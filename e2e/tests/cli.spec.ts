// Tests the CLI commands, and interrupted runs, on a real Nomad.

import type { Coverage, JobCoverage, Plan } from "../support/api-types.ts";
import { expect, expectExitCode, getJson, test } from "../support/fixtures.ts";
import { onNode, service, systemJob } from "../support/nomad.ts";
import { headline, notices, panel, saveScreenshots } from "../support/pages.ts";
import { startProxy } from "../support/proxy.ts";
import { crashWhileFenced } from "../support/runs.ts";

test("check, plan and apply close a gap", async ({ lab }) => {
  const nomad = await lab.startClusterWithGap();
  const run = (...args: string[]) => lab.run(args, nomad.env);
  expect(await run("check")).toEqual({
    code: 1,
    stdout: `JOB         COVERAGE  SUMMARY
autoscaler  3/4       Missing from full.

autoscaler
  1 node: out of memory
    full is 156 MB short of memory: the job needs 256 MB, and 100 of 4,096 MB are free. Allocated to: shop/cache (3,996 MB).
    Preemption does not help: the job's priority is 50, and it needs at least 60 to preempt anything on this node.
    Move other allocations away, or reduce the job's resources.
    $ nomad node status -region=global ${await nomad.nodeId("full")}\n`,
    stderr: "",
  });
  const [job] = (JSON.parse((await run("check", "default/autoscaler", "--json")).stdout) as Coverage).jobs;
  expect(job).toMatchObject({
    namespace: "default",
    job: "autoscaler",
    covered: 3,
    expected: 4,
    excluded: 0,
    unavailable: 0,
  });
  expect(job.nodes[0]).toMatchObject({
    name: "full",
    id: await nomad.nodeId("full"),
    state: "missing",
    reasons: [{ kind: "memory", group: "main", short: 156 }],
  });

  const codes = [
    ["--node", "spare-1"],
    ["--node", "full"],
    ["--wait", "1s"],
    ["--node", "nowhere"],
    ["nothing"],
    ["cache"],
    ["autoscaler", "--namespace", "shop"],
  ];
  expect(await Promise.all(codes.map(async (args) => (await run("check", ...args)).code))).toEqual([
    0, 1, 1, 2, 2, 2, 2,
  ]);

  const savedPlan = (await run("plan", "--goal", "coverage", "--exact", "--json")).stdout;
  const plan = JSON.parse(savedPlan) as Plan;
  expect(plan).toMatchObject({ format: 2, region: "global", before: { covered: 3 }, after: { covered: 4 } });
  expect(plan.moves).toMatchObject([
    { namespace: "shop", job: "cache", from: "full", to: "spare-1", chance: 1, fence: ["full", "spare-2", "spare-3"] },
  ]);

  const apply = (text: string, ...args: string[]) => lab.run(["apply", "-", ...args], nomad.env, text);
  const other = (await nomad.allocs("cache")).find((alloc) => alloc.ID !== plan.moves[0].alloc);
  const refusals = [
    await apply(savedPlan),
    await apply(savedPlan.replace(plan.moves[0].alloc, other?.ID ?? ""), "--yes"),
    await apply(savedPlan.slice(0, 200), "--yes"),
  ];
  expect(refusals.map(({ code, stderr }) => [code, /pass --yes|has been edited|cut short/.exec(stderr)?.[0]])).toEqual([
    [2, "pass --yes"],
    [2, "has been edited"],
    [2, "cut short"],
  ]);
  expect(await nomad.api("vars")).toEqual([]);

  const waiting = run("check", "--wait", "2m");
  const applied = await apply(savedPlan, "--yes");
  expect(applied.code, applied.stdout).toBe(0);
  expect(applied.stdout).toContain("Done: autoscaler now runs on full.");
  expectExitCode(await waiting, 0);
  expect(await nomad.healthyNodes("cache")).toEqual(["full", "full", "spare-1"]);
  expect(await nomad.ineligibleNodes()).toEqual([]);
  expect((await apply(savedPlan, "--yes")).stderr).toContain("the cluster has changed since the plan was made");

  await lab.addNodes(nomad, { name: "tiny", memory: 64 });
  await nomad.setEligibility("tiny", "ineligible");
  const argLists = [[], ["--strict"], ["--node", "tiny"], ["--node", (await nomad.nodeId("full")).slice(0, 8)]];
  expect(await Promise.all(argLists.map(async (args) => (await run("check", ...args)).code))).toEqual([0, 1, 1, 0]);
});

test("several moves in a row free capacity on one node", async ({ lab }) => {
  const nomad = await lab.startNomad(0, { PREEMPT: "false" });
  await lab.addNodes(nomad, "full");
  await nomad.deploy(service("web", 8, 500), 8);
  await lab.addNodes(nomad, "a", "b", "c", "ineligible");
  await nomad.deploy(systemJob("agent", 1500), 4);
  await nomad.setEligibility("ineligible", "ineligible");

  const savedPlan = (await lab.run(["plan", "--goal", "coverage", "--json"], nomad.env)).stdout;
  expect((JSON.parse(savedPlan) as Plan).moves).toHaveLength(3);
  expect(await lab.run(["apply", "-", "--yes"], nomad.env, savedPlan)).toMatchObject({ code: 0 });
  expect(await nomad.healthyNodes("web")).toEqual(["a", "b", "c", "full", "full", "full", "full", "full"]);
  expect(await nomad.ineligibleNodes()).toEqual(["ineligible"]);
});

test("no move is planned that would let Nomad preempt an unrelated job", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "full");
  await nomad.deploy(service("web", 3, 1000), 3);
  await nomad.deploy(service("bystander", 1, 1000, { job: { Priority: 20 } }), 1);
  await lab.addNodes(nomad, { name: "spare", memory: 16384 });
  await nomad.deploy(systemJob("agent", 2000), 1);
  expect((await lab.run(["plan"], nomad.env)).stdout).toContain(
    "Nomad could preempt bystander.main[0] to get the rest for agent",
  );

  // Confirm that the risk is real: scaling down frees the same capacity as the first of the two moves would.
  await nomad.api("job/web/scale", { Count: 2, Target: { Group: "main" } });
  await expect
    .poll(async () => (await nomad.allocs("bystander")).map((alloc) => alloc.DesiredStatus))
    .toContain("evict");
});

test("Ctrl-C lifts the fence before it ends the run", async ({ lab }) => {
  const nomad = await lab.startClusterWithGap();
  const savedPlan = (await lab.run(["plan", "--goal", "coverage", "--json"], nomad.env)).stdout;
  const beforeRequest = (request: { url?: string }) => {
    if (request.url?.includes("/eligibility") && !interrupted) interrupted = apply.stop("SIGINT");
    return true;
  };
  let interrupted: Promise<unknown> | undefined;
  const apply = lab.start(
    ["apply", "-", "--yes"],
    { NOMAD_ADDR: await startProxy(lab, nomad, { beforeRequest }) },
    savedPlan,
  );
  const { code, stdout } = await apply.exited;
  expect(code, stdout).toBe(3);
  expect(stdout).toMatch(
    /Fenced full \(briefly ineligible\)\.[^]*All fenced nodes are eligible again\.[^]*The run was stopped/,
  );
  expect(await nomad.ineligibleNodes()).toEqual([]);
});

test("nodes that a crash leaves fenced count as eligible, are reported, and are unfenced by the next server", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startClusterWithGap();
  const savedPlan = (await lab.run(["plan", "--goal", "coverage", "--exact", "--json"], nomad.env)).stdout;
  await crashWhileFenced(lab, nomad, savedPlan);
  expect(await nomad.ineligibleNodes()).toEqual(["full", "spare-2", "spare-3"]);
  expect((await lab.run(["apply", "-", "--yes"], nomad.env, savedPlan)).stderr).toMatch(
    /the run \S+ started by an operator at a terminal on \S+, holds the lock/,
  );
  const listed = (await lab.run(["runs"], nomad.env)).stdout;
  expect(listed).toContain("If its process has died, `plimsoll recover` cleans up.");
  expect((await lab.run(["runs", listed.split(" ")[0]], nomad.env)).stdout).toMatch(
    /from full: started\.[^]*may have full, spare-2 and spare-3 fenced/,
  );
  expect((await lab.run(["plan"], nomad.env)).stderr).toMatch(/A run has .*full.* fenced.*plimsoll recover/);

  const readOnly = await lab.serve(nomad.env, "--read-only");
  await page.goto(readOnly.url);
  await expect(notices(page)).toContainText(
    `nomad node eligibility -region=global -enable ${await nomad.nodeId("full")}`,
  );
  await expect(headline(page)).toHaveText("autoscaler 3/4");
  const coverage = await getJson<JobCoverage>(`${readOnly.url}/api/v1/coverage/default/autoscaler`);
  expect(coverage.nodes[0]).toMatchObject({ name: "full", state: "missing", fenced: true });
  await saveScreenshots(page, "fence-left-behind");

  // An operator changes the eligibility of one node. After that, recovery must leave the node as it is.
  await nomad.setEligibility("spare-3", "eligible");
  await nomad.setEligibility("spare-3", "ineligible");
  await page.getByRole("link", { name: "View the run" }).click();
  await lab.serve(nomad.env);
  await expect(headline(page)).toHaveText("The run was interrupted", { timeout: 90_000 });
  await expect(panel(page, "Log")).toContainText("Lifted the fence.");
  await expect(notices(page)).toBeEmpty();
  expect(await nomad.ineligibleNodes()).toEqual(["spare-3"]);
  expect(await nomad.allocs("cache")).toHaveLength(3);
  await saveScreenshots(page, "run-interrupted");
  await expect
    .poll(async () => (await lab.run(["recover"], nomad.env)).stdout)
    .toBe("No run has left a node fenced.\nNo job is pinned.\n");
});

test("a job or node that is purged while the cluster is being read causes no error", async ({ lab }) => {
  const nomad = await lab.startClusterWithGap();
  const deployBrief = () => nomad.deploy(service("brief", 1, 10, onNode("spare-1")), 1);
  const purge = () => nomad.api("job/brief?purge=true", undefined, "DELETE");
  /** Runs a command. Calls `before` just before its first request for `path`, and `after` just after that request. */
  const runWithChange = async (
    path: string,
    args: string[],
    before: () => Promise<unknown>,
    after?: () => Promise<void>,
  ) => {
    let sawRequest = false;
    let sawResponse = false;
    const beforeRequest = async ({ url }: { url?: string }) => {
      if (url?.startsWith(path) && !sawRequest) {
        sawRequest = true;
        await before();
      }
      return true;
    };
    const beforeResponse = async ({ url }: { url?: string }) => {
      if (url?.startsWith(path) && !sawResponse) {
        sawResponse = true;
        await after?.();
      }
      return true;
    };
    const outcome = await lab.run(args, {
      NOMAD_ADDR: await startProxy(lab, nomad, { beforeRequest, beforeResponse }),
    });
    expect(sawRequest, args.join(" ")).toBe(true);
    expect(outcome.stderr, args.join(" ")).toBe("");
    return outcome;
  };

  await deployBrief();
  expectExitCode(await runWithChange("/v1/job/brief?", ["check"], purge), 1);
  await deployBrief();
  const drained = await runWithChange("/v1/job/brief?", ["what-if", "--drain", "spare-1"], purge);
  expect(drained.code, drained.stdout).toBe(0);
  expect(drained.stdout).not.toContain("brief");

  await deployBrief();
  const registeredAgain = await runWithChange("/v1/job/brief?", ["plan"], purge, deployBrief);
  expect(registeredAgain.code, registeredAgain.stdout).toBe(0);
  expect(registeredAgain.stdout).toContain("brief");

  const node = `/v1/node/${await nomad.nodeId("spare-3")}`;
  expect((await runWithChange(node, ["check"], () => nomad.purgeNode("spare-3"))).stdout).toContain("2/3");
});

test("check fails if a node is ineligible and the journals cannot show whether it is fenced", async ({ lab }) => {
  const nomad = await lab.startClusterWithGap({ ACL: "true" });
  const withoutJournals = await nomad.createToken(
    'namespace "*" { capabilities = ["list-jobs", "read-job"] }\nnode { policy = "read" }',
  );
  const respond = ({ url }: { url?: string }): [number, string] | undefined =>
    url?.startsWith("/v1/var") ? [500, "the keyring is not ready"] : undefined;
  const envsWithoutJournals = [
    { ...nomad.env, NOMAD_TOKEN: withoutJournals },
    { ...nomad.env, NOMAD_ADDR: await startProxy(lab, nomad, { respond }) },
  ];
  const fenceUnknown = { code: 2, stderr: expect.stringContaining("A run may have fenced full") };

  await nomad.setEligibility("full", "ineligible");
  expect(await lab.run(["check"], nomad.env)).toMatchObject({ code: 0, stderr: "" });
  for (const env of envsWithoutJournals) {
    expect(await lab.run(["check"], env)).toMatchObject(fenceUnknown);
    expectExitCode(await lab.run(["check", "--node", "spare-1"], env), 0);
  }
  await nomad.api("var/plimsoll/runs/later", { Items: { run: '{"format": 99, "phase": "fencing"}' } });
  expect(await lab.run(["check"], nomad.env)).toMatchObject(fenceUnknown);
  const newer = expect.stringContaining("the run later cannot be read: it is from a newer release") as unknown;
  expect(await lab.run(["runs"], nomad.env)).toMatchObject({ code: 0, stderr: newer });
  expect(await lab.run(["runs", "later"], nomad.env)).toMatchObject({ code: 2, stderr: newer });

  await nomad.purgeNode("full");
  for (const env of envsWithoutJournals) expect(await lab.run(["check"], env)).toMatchObject({ code: 0, stderr: "" });
});
