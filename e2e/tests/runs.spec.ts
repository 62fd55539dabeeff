// Tests runs in the browser: the pre-flight, stepping, pauses and the result.

import { existsSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import type { Run, Runs } from "../support/api-types.ts";
import { expect, getJson, test } from "../support/fixtures.ts";
import { Nomad, SECOND, readPolicy, service } from "../support/nomad.ts";
import { headline, notices, panel, plannedMoves, saveScreenshots, signIn } from "../support/pages.ts";
import { freePorts } from "../support/process.ts";
import { startProxy } from "../support/proxy.ts";
import { applyPlan, deployStacked, makePlan, postAsOperator } from "../support/runs.ts";

const STACKING = "rebalance?goal=stacking";

test("a run can be stepped from another replica, and continues after the browser that started it closes", async ({
  lab,
  page,
  otherUser,
}) => {
  const nomad = await lab.startNomad();
  await deployStacked(lab, nomad, service("api", 3, 100), service("shop:web", 3, 100));
  const one = await lab.serve(nomad.env);
  const two = await lab.serve(nomad.env);
  await otherUser.goto(`${two.url}/rebalance/runs`);
  await expect(headline(otherUser)).toHaveText("No runs yet");
  await saveScreenshots(otherUser, "runs-none");

  await page.goto(`${one.url}/${STACKING}`);
  await signIn(page);
  await page.getByRole("button", { name: "Apply plan…" }).click();
  await page.getByRole("radio", { name: "Step by step" }).check();
  await expect(panel(page, "Pre-flight")).toContainText(
    /4 allocations of api and shop\/web, pausing.*It fences a.* ineligible/,
  );
  await saveScreenshots(page, "preflight");
  await page.getByRole("button", { name: "Move 4 allocations" }).click();
  await expect(page).toHaveURL(/\/rebalance\/runs\/./);
  await page.close();

  await expect(notices(otherUser)).toContainText("A rebalance is paused");
  await otherUser.getByRole("link", { name: "Paused before the next move" }).click();
  await expect(otherUser.locator(".lead")).toContainText("No node is fenced. 1 of 4 moves finished.");
  await expect(otherUser.getByRole("button", { name: "Next move" })).toBeDisabled();
  await signIn(otherUser);
  await otherUser.getByRole("button", { name: "Next move" }).click();
  await expect(otherUser.locator(".lead")).toContainText(/Paused.*2 of 4 moves finished/);
  expect((await nomad.api<[]>("allocations?namespace=*")).length).toBe(8);
  expect(await nomad.ineligibleNodes()).toEqual([]);
  await saveScreenshots(otherUser, "run-stepping");

  await otherUser.getByRole("button", { name: "Resume" }).click();
  await expect(headline(otherUser)).toHaveText("Done: 4 allocations moved");
  await expect(
    panel(otherUser, "Result").getByRole("row", { name: "Stacked allocations" }).getByRole("cell"),
  ).toHaveText(["4", "0", "0"]);
  await expect(panel(otherUser, "Moves")).toContainText(/by the operator key at 127.0.0.1.*fenced for/);
  // The two empty nodes tie, so Nomad may take either first.
  const moves = (await panel(otherUser, "Moves").textContent()) ?? "";
  const placements = [...moves.matchAll(/→([bc]) (.+?)Previewed: (?:one of .+? such as )?([bc])/g)];
  expect(placements).toHaveLength(4);
  for (const [, to, label, previewed] of placements)
    expect(label).toBe(to === previewed ? "as previewed" : "an acceptable node");

  const audit = one.child.stderr.split("\n").filter((line) => line.includes(" audit: "));
  const writes = (kind: string) => audit.filter((line) => line.includes(`write="${kind}"`));
  expect(writes("lock").length).toBe(1);
  expect(writes("stop").length).toBe(4);
  expect(writes("lift").length).toEqual(writes("fence").length);
  expect(writes("stop")[0]).toMatch(
    /object="\S+\[\d\] [-0-9a-f]{36}" outcome="done" by="the operator key at 127.0.0.1" run="\S+" region="global"/,
  );
  expect(two.child.stderr).toMatch(/audit: write="order" object="step" outcome="done"/);
  await otherUser.goto(`${two.url}/rebalance/runs`);
  await expect(panel(otherUser, "Runs")).toContainText(/Done: 4 allocations moved.*4 of 4 moved/);
  await saveScreenshots(otherUser, "runs");
});

test("a replacement that fails its check pauses the run, and a new plan takes over", async ({ lab, page }) => {
  const nomad = await lab.startNomad(1);
  // The check of `api` calls this server, which responds with 200 as long as the file exists.
  const healthFile = join(lab.dir, "healthy");
  const port = await freePorts(1);
  writeFileSync(healthFile, "");
  const checkServer = createServer((_, response) => response.writeHead(existsSync(healthFile) ? 200 : 500).end());
  lab.onCleanup(() => Promise.resolve(checkServer.close().closeAllConnections()));
  checkServer.listen(port, "127.0.0.1");
  const check = { Name: "healthy", Type: "http", Path: "/", Interval: SECOND, Timeout: SECOND };
  const group = {
    Services: [{ Name: "api", Provider: "nomad", Address: "127.0.0.1", PortLabel: `${port}`, Checks: [check] }],
    Migrate: { MaxParallel: 1, HealthCheck: "checks", MinHealthyTime: SECOND, HealthyDeadline: 4 * SECOND },
  };
  const slow = { Migrate: { MaxParallel: 1, HealthCheck: "task_states", MinHealthyTime: 4 * SECOND } };
  const fixed = { Migrate: { MaxParallel: 0 } };
  await Promise.all([
    nomad.deploy(service("api", 2, 100, { group }), 2),
    nomad.deploy(service("web", 2, 200, { group: slow }), 2),
    nomad.deploy(service("vault", 2, 200, { group: fixed }), 2),
  ]);
  await nomad.cluster("start-node", "2");
  // The check breaks at the stop itself. Waiting for the page would give the replacement time to become healthy.
  const beforeRequest = ({ url = "" }) => {
    if (url.includes("/stop")) rmSync(healthFile, { force: true });
    return Promise.resolve(true);
  };
  const { url } = await lab.serve({ NOMAD_ADDR: await startProxy(lab, nomad, { beforeRequest }) });
  await page.goto(`${url}/${STACKING}`);
  await expect(plannedMoves(page)).toHaveText([/^api/, /^web/]);
  await expect(panel(page, "Not moved")).toContainText(/max_parallel = 0.*vault/);
  await signIn(page);
  await page.getByRole("button", { name: "Apply plan…" }).click();
  await page.getByRole("button", { name: "Move 2 allocations" }).click();
  await expect(panel(page, "Log")).toContainText("Stopped api");

  await expect(headline(page)).toHaveText(/^Paused: the replacement of api.* is unhealthy$/);
  await expect(panel(page, "What now?")).toContainText(
    /Resume.*Stop the run.*paused, has 1 move.*web\.main\[\d\] from node-01 to node-02/,
  );
  expect((await nomad.allocs("web")).length).toBe(2);
  expect(await nomad.ineligibleNodes()).toEqual([]);
  await saveScreenshots(page, "run-unhealthy");

  await page.getByRole("link", { name: "Review a new plan" }).click();
  await page.getByRole("button", { name: "Apply plan…" }).click();
  await expect(panel(page, "Pre-flight")).toContainText("ends when this one starts");
  await page.getByRole("button", { name: "Move 1 allocation" }).click();
  await expect(headline(page)).toHaveText("Done: 1 allocation moved");
  const [second, first] = (await getJson<Runs>(`${url}/api/v1/runs`)).runs;
  const { moves } = await getJson<{ moves: { short_for_millis: number }[] }>(`${url}/api/v1/runs/${second.id}`);
  expect(moves[0].short_for_millis, "min_healthy_time").toBeGreaterThanOrEqual(4000);
  await page.goto(`${url}/rebalance/runs/${first.id}`);
  await expect(page.locator(".lead")).toContainText(/started a new plan.*api\.main had 0 of 2 allocations working/);
  await saveScreenshots(page, "run-worse");
});

test("if a replacement is blocked, the fence is lifted, it starts on its old node, and the run pauses", async ({
  lab,
}) => {
  const nomad = await lab.startNomad();
  await deployStacked(lab, nomad, service("web", 3, 1000));
  const savedPlan = await makePlan(lab, nomad, "--goal", "stacking", "--exact");
  const onDestination = {
    Constraints: [{ LTarget: "${node.unique.name}", Operand: "=", RTarget: savedPlan.moves[0].to }],
  };
  // Between the fence and the stop, another job fills the only eligible node.
  const beforeRequest = async ({ url }: { url?: string }) => {
    if (url?.includes("/stop"))
      await nomad.deploy(
        service("competitor", 1, 4000, { job: onDestination, group: { Update: { MaxParallel: 0 } } }),
        1,
      );
    return true;
  };
  const { url } = await lab.serve({ NOMAD_ADDR: await startProxy(lab, nomad, { beforeRequest }) });
  const { id } = (await (await postAsOperator(url, "runs", savedPlan)).json()) as { id: string };
  const run = () => getJson<Run>(`${url}/api/v1/runs/${id}`);
  await expect.poll(async () => (await run()).moves.map((move) => move.stage)).toEqual(["healthy", "waiting"]);
  expect((await run()).summary).toMatchObject({
    paused: true,
    answer: { headline: expect.stringContaining("found no node") },
  });
  expect((await nomad.healthyNodes("web")).length).toBe(3);
  expect(await nomad.ineligibleNodes()).toEqual([]);
});

test("when two replicas and a terminal start runs at the same time, only one run starts", async ({ lab }) => {
  const nomad = await lab.startNomad();
  // The old allocation never stops, so the run holds the lock until the test stops the run.
  await deployStacked(lab, nomad, service("web", 3, 100, { job: { Meta: { "lab.tasks": "linger" } } }));
  const savedPlan = await makePlan(lab, nomad);
  const one = await lab.serve(nomad.env);
  const two = await lab.serve(nomad.env);
  const responses = await Promise.all([one, one, two, two].map(({ url }) => postAsOperator(url, "runs", savedPlan)));
  const bodies = (await Promise.all(responses.map((response) => response.json()))) as { id?: string; error?: string }[];
  const [id] = bodies.flatMap((body) => body.id ?? []);
  const lockError = expect.stringContaining(
    `the run ${id}, started by the operator key at 127.0.0.1, holds the lock`,
  ) as unknown;
  expect(responses.map((response) => response.status).sort()).toEqual([201, 409, 409, 409]);
  expect(bodies.flatMap((body) => body.error ?? [])).toEqual([lockError, lockError, lockError]);
  expect(await applyPlan(lab, nomad, savedPlan)).toMatchObject({ code: 2, stderr: lockError });

  await expect.poll(async () => (await nomad.allocs("web")).length).toBe(4);
  expect(await lab.run(["runs", id, "stop"], nomad.env)).toMatchObject({ code: 0 });
  await expect
    .poll(async () => (await getJson<Runs>(`${two.url}/api/v1/runs`)).runs)
    .toMatchObject([{ outcome: "stopped" }]);
  expect((await nomad.allocs("web")).length).toBe(4);
  expect(await nomad.ineligibleNodes()).toEqual([]);
  lab.onCleanup(() => nomad.cluster("stop-server"));
});

test("the pre-flight checks a token's capabilities, and a failed check prevents the run", async ({ lab, page }) => {
  const nomad = await lab.startClusterWithGap({ ACL: "true" });
  const savedPlan = JSON.stringify(await makePlan(lab, nomad, "--goal", "coverage"));
  const preflight = async (token: Promise<string> | string) => {
    const { code, stdout } = await lab.run(
      ["apply", "-", "--dry-run"],
      { ...nomad.env, NOMAD_TOKEN: await token },
      savedPlan,
    );
    return [code, ...[...stdout.matchAll(/(?:FAILED|warning|unknown) +(.*?)(?:\. |\.$)/gm)].map((match) => match[1])];
  };
  const view = readPolicy("view");
  const operate = readPolicy("operate");
  const hidden = 'namespace "sh*" { capabilities = ["list-jobs", "read-job"] }';
  const shorthand = 'namespace "*" { policy = "write" }\nnode { policy = "write" }';
  expect(await preflight(nomad.token)).toEqual([0]);
  expect(await preflight(nomad.createToken(view, operate))).toEqual([0]);
  expect(await preflight(nomad.createToken(operate, hidden))).toEqual([
    2,
    "NOMAD_TOKEN is missing alloc-lifecycle in the namespace shop",
  ]);
  expect(await preflight(nomad.createExpiringToken("1m", operate))).toEqual([
    2,
    expect.stringMatching(/expires in \d+ s, which is too soon/),
  ]);
  expect(await preflight(nomad.createExpiringToken("3m", operate))).toEqual([
    0,
    expect.stringContaining("a slow run would end early"),
  ]);
  expect(await nomad.api("vars")).toEqual([]);

  await page.goto(`${(await lab.serve({ ...nomad.env, NOMAD_TOKEN: await nomad.createToken(view) })).url}/rebalance`);
  await signIn(page);
  await page.setViewportSize({ width: 375, height: 560 });
  await page.getByRole("button", { name: "Apply plan…" }).click();
  await expect(panel(page, "Pre-flight").getByText("NOMAD_TOKEN is missing")).toBeInViewport({ ratio: 0.99 });
  await expect(panel(page, "Pre-flight")).toContainText(
    "NOMAD_TOKEN is missing node write; alloc-lifecycle in the namespace shop; write and destroy on",
  );
  await expect(page.getByRole("button", { name: /^Move \d/ })).toBeDisabled();
  await saveScreenshots(page, "preflight-failed");

  // Nomad and the pre-flight must agree on what `policy = "write"` grants.
  const env = { ...nomad.env, NOMAD_TOKEN: await nomad.createToken(shorthand) };
  const mayKeepAJournal = await new Nomad(nomad.address, nomad.dir, env.NOMAD_TOKEN)
    .api("var/plimsoll/probe", { Items: { a: "b" } })
    .then(
      () => true,
      () => false,
    );
  expect((await preflight(env.NOMAD_TOKEN))[0]).toBe(mayKeepAJournal ? 0 : 2);
});

test("a command to a run whose process has died is reported as unconfirmed", async ({ lab, page, browserConsole }) => {
  browserConsole.allow(/504/);
  const nomad = await lab.startNomad();
  await deployStacked(lab, nomad, service("api", 3, 100));
  const savedPlan = await makePlan(lab, nomad);
  const one = await lab.serve(nomad.env);
  const two = await lab.serve(nomad.env);
  const { id } = (await (await postAsOperator(one.url, "runs?step=true", savedPlan)).json()) as { id: string };
  await page.goto(`${two.url}/rebalance/runs/${id}`);
  await signIn(page);
  await expect(headline(page)).toHaveText("Paused before the next move");
  await one.child.stop("SIGKILL");
  await page.getByRole("button", { name: "Resume" }).click();
  await expect(page.getByRole("alert")).toContainText("has not confirmed the resume command");
  await saveScreenshots(page, "run-unconfirmed");
});
