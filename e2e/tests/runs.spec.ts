// A run in the browser: its pre-flight, its pace, its pauses and its result.

import { existsSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import type { Run, Runs } from "../support/contract.ts";
import { expect, getJson, test } from "../support/fixtures.ts";
import { Nomad, SECOND, policy, service } from "../support/nomad.ts";
import { headline, notices, panel, screenshots, signIn } from "../support/pages.ts";
import { freePorts } from "../support/process.ts";
import { proxy } from "../support/proxy.ts";
import { apply, plan, post, stacked } from "../support/runs.ts";

const STACKING = "rebalance?goal=stacking";

test("a run is stepped by hand from another replica, and outlives the browser that began it", async ({
  lab,
  page,
  visitor,
}) => {
  const nomad = await lab.nomad();
  await stacked(lab, nomad, service("api", 3, 100), service("shop:web", 3, 100));
  const [one, two] = [await lab.serve(nomad.env), await lab.serve(nomad.env)];
  await visitor.goto(`${two.url}/rebalance/runs`);
  await expect(headline(visitor)).toHaveText("No run is on record");
  await screenshots(visitor, "runs-none");

  await page.goto(`${one.url}/${STACKING}`);
  await signIn(page);
  await page.getByRole("button", { name: "Carry it out…" }).click();
  await page.getByRole("radio", { name: "Step by hand" }).check();
  await expect(panel(page, "Pre-flight")).toContainText(
    /4 allocations of api and shop\/web, pausing.*It makes a.* ineligible/,
  );
  await screenshots(page, "preflight");
  await page.getByRole("button", { name: "Move 4 allocations" }).click();
  await expect(page).toHaveURL(/\/rebalance\/runs\/./);
  await page.close();

  await expect(notices(visitor)).toContainText("A rebalance is paused");
  await visitor.getByRole("link", { name: "Paused before the next move" }).click();
  await expect(visitor.locator(".lead")).toContainText("No node is fenced. 1 of 4 moves finished.");
  await expect(visitor.getByRole("button", { name: "Next move" })).toBeDisabled();
  await signIn(visitor);
  await visitor.getByRole("button", { name: "Next move" }).click();
  await expect(visitor.locator(".lead")).toContainText(/Paused.*2 of 4 moves finished/);
  expect([(await nomad.api<[]>("allocations?namespace=*")).length, await nomad.ineligible()]).toEqual([8, []]);
  await screenshots(visitor, "run-stepping");

  await visitor.getByRole("button", { name: "Resume" }).click();
  await expect(headline(visitor)).toHaveText("Done: 4 allocations moved");
  await expect(panel(visitor, "Result").getByRole("row", { name: "Stacked copies" }).getByRole("cell")).toHaveText([
    "4",
    "0",
    "0",
  ]);
  await expect(panel(visitor, "Moves")).toContainText(/by the operator key at 127.0.0.1.*fenced for/);
  // The two empty nodes tie, so Nomad may take either first.
  const moves = (await panel(visitor, "Moves").textContent()) ?? "";
  const landings = [...moves.matchAll(/→([bc]) (.+?)Previewed: (?:one of .+? such as )?([bc])/g)];
  expect(landings).toHaveLength(4);
  for (const [, to, verdict, previewed] of landings)
    expect(verdict).toBe(to === previewed ? "as previewed" : "an acceptable node");

  const audit = one.child.stderr.split("\n").filter((line) => line.includes(" audit: "));
  const writes = (kind: string) => audit.filter((line) => line.includes(`write="${kind}"`));
  expect([writes("lock").length, writes("stop").length, writes("lift").length]).toEqual([1, 4, writes("fence").length]);
  expect(writes("stop")[0]).toMatch(
    /object="\S+\[\d\] [-0-9a-f]{36}" outcome="done" by="the operator key at 127.0.0.1" run="\S+" region="global"/,
  );
  expect(two.child.stderr).toMatch(/audit: write="order" object="step" outcome="done"/);
  await visitor.goto(`${two.url}/rebalance/runs`);
  await expect(panel(visitor, "Runs")).toContainText(/Done: 4 allocations moved.*4 of 4 moved/);
  await screenshots(visitor, "runs");
});

test("a replacement that fails its check pauses the run, and a new plan takes over", async ({ lab, page }) => {
  const nomad = await lab.nomad(1);
  // The check of `api` reaches this server, which passes it for as long as the file exists.
  const [well, port] = [join(lab.dir, "well"), await freePorts(1)];
  writeFileSync(well, "");
  const checked = createServer((_, response) => response.writeHead(existsSync(well) ? 200 : 500).end());
  lab.atEnd(() => Promise.resolve(checked.close().closeAllConnections()));
  checked.listen(port, "127.0.0.1");
  const check = { Name: "well", Type: "http", Path: "/", Interval: SECOND, Timeout: SECOND };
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
  const { url } = await lab.serve(nomad.env);
  await page.goto(`${url}/${STACKING}`);
  await expect(panel(page, "Moves").getByRole("listitem")).toHaveText([/^api/, /^web/]);
  await expect(panel(page, "Left alone")).toContainText(/max_parallel = 0.*vault/);
  await signIn(page);
  await page.getByRole("button", { name: "Carry it out…" }).click();
  await page.getByRole("button", { name: "Move 2 allocations" }).click();
  await expect(panel(page, "Log")).toContainText("Stopped api");
  rmSync(well);

  await expect(headline(page)).toHaveText(/^Paused: the replacement of api.* is unhealthy$/);
  await expect(panel(page, "What now?")).toContainText(
    /Resume.*Stop the run.*pause: 1 move.*web\.main\[\d\] from node-01 to node-02/,
  );
  expect([(await nomad.allocs("web")).length, await nomad.ineligible()]).toEqual([2, []]);
  await screenshots(page, "run-trouble");

  await page.getByRole("link", { name: "Review a new plan" }).click();
  await page.getByRole("button", { name: "Carry it out…" }).click();
  await expect(panel(page, "Pre-flight")).toContainText("ends when this one starts");
  await page.getByRole("button", { name: "Move 1 allocation" }).click();
  await expect(headline(page)).toHaveText("Done: 1 allocation moved");
  const [second, first] = (await getJson<Runs>(`${url}/api/v1/runs`)).runs;
  const { moves } = await getJson<{ moves: { short_for_millis: number }[] }>(`${url}/api/v1/runs/${second.id}`);
  expect(moves[0].short_for_millis, "min_healthy_time").toBeGreaterThanOrEqual(4000);
  await page.goto(`${url}/rebalance/runs/${first.id}`);
  await expect(page.locator(".lead")).toContainText(/started a new plan.*api\.main had 0 of 2 allocations working/);
  await screenshots(page, "run-worse");
});

test("a replacement that is blocked has the fence lifted, starts where it was, and pauses the run", async ({ lab }) => {
  const nomad = await lab.nomad();
  await stacked(lab, nomad, service("web", 3, 1000));
  const saved = await plan(lab, nomad, "--goal", "stacking", "--exact");
  const onto = { Constraints: [{ LTarget: "${node.unique.name}", Operand: "=", RTarget: saved.moves[0].to }] };
  // Between the fence and the stop, another job takes the one open node.
  const gate = async ({ url }: { url?: string }) =>
    !url?.includes("/stop") ||
    (await nomad.deploy(service("thief", 1, 4000, { job: onto, group: { Update: { MaxParallel: 0 } } }), 1), true);
  const { url } = await lab.serve({ NOMAD_ADDR: await proxy(lab, nomad, { gate }) });
  const { id } = (await (await post(url, "runs", saved)).json()) as { id: string };
  const run = () => getJson<Run>(`${url}/api/v1/runs/${id}`);
  await expect.poll(async () => (await run()).moves.map((move) => move.stage)).toEqual(["healthy", "waiting"]);
  expect((await run()).summary).toMatchObject({
    paused: true,
    answer: { headline: expect.stringContaining("found no node") },
  });
  expect([(await nomad.healthy("web")).length, await nomad.ineligible()]).toEqual([3, []]);
});

test("of two operators, two replicas and a terminal at once, one gets the run", async ({ lab }) => {
  const nomad = await lab.nomad();
  // Its old copy never ends, so the run holds the lock until it is stopped.
  await stacked(lab, nomad, service("web", 3, 100, { job: { Meta: { "lab.tasks": "linger" } } }));
  const [saved, one, two] = [await plan(lab, nomad), await lab.serve(nomad.env), await lab.serve(nomad.env)];
  const answers = await Promise.all([one, one, two, two].map(({ url }) => post(url, "runs", saved)));
  const bodies = (await Promise.all(answers.map((answer) => answer.json()))) as { id?: string; error?: string }[];
  const [id] = bodies.flatMap((body) => body.id ?? []);
  const told = expect.stringContaining(
    `the run ${id}, started by the operator key at 127.0.0.1, holds the lock`,
  ) as unknown;
  expect(answers.map((answer) => answer.status).sort()).toEqual([201, 409, 409, 409]);
  expect(bodies.flatMap((body) => body.error ?? [])).toEqual([told, told, told]);
  expect(await apply(lab, nomad, saved)).toMatchObject({ code: 2, stderr: told });

  await expect.poll(async () => (await nomad.allocs("web")).length).toBe(4);
  expect(await lab.run(["runs", id, "stop"], nomad.env)).toMatchObject({ code: 0 });
  await expect
    .poll(async () => (await getJson<Runs>(`${two.url}/api/v1/runs`)).runs)
    .toMatchObject([{ outcome: "stopped" }]);
  expect([(await nomad.allocs("web")).length, await nomad.ineligible()]).toEqual([4, []]);
  lab.atEnd(() => nomad.cluster("stop-server"));
});

test("the pre-flight knows what a token may do, and keeps a run from starting", async ({ lab, page }) => {
  const nomad = await lab.threeOfFour({ ACL: "true" });
  const saved = JSON.stringify(await plan(lab, nomad, "--goal", "coverage"));
  const verdict = async (token: Promise<string> | string) => {
    const { code, stdout } = await lab.run(
      ["apply", "-", "--dry-run"],
      { ...nomad.env, NOMAD_TOKEN: await token },
      saved,
    );
    return [code, ...[...stdout.matchAll(/(?:FAILED|warning|unknown) +(.*?)(?:\. |\.$)/gm)].map((match) => match[1])];
  };
  const [view, operate] = [policy("view"), policy("operate")];
  const hidden = 'namespace "sh*" { capabilities = ["list-jobs", "read-job"] }';
  const shorthand = 'namespace "*" { policy = "write" }\nnode { policy = "write" }';
  expect([
    await verdict(nomad.token),
    await verdict(nomad.tokenWith(view, operate)),
    await verdict(nomad.tokenWith(operate, hidden)),
    await verdict(nomad.tokenFor("1m", operate)),
    await verdict(nomad.tokenFor("3m", operate)),
  ]).toEqual([
    [0],
    [0],
    [2, "NOMAD_TOKEN lacks alloc-lifecycle in the namespace shop"],
    [2, expect.stringMatching(/expires in \d+ s, which is too soon/)],
    [0, expect.stringContaining("a slow run would end early")],
  ]);
  expect(await nomad.api("vars")).toEqual([]);

  await page.goto(`${(await lab.serve({ ...nomad.env, NOMAD_TOKEN: await nomad.tokenWith(view) })).url}/rebalance`);
  await signIn(page);
  await page.setViewportSize({ width: 375, height: 560 });
  await page.getByRole("button", { name: "Carry it out…" }).click();
  await expect(panel(page, "Pre-flight").getByText("NOMAD_TOKEN lacks")).toBeInViewport({ ratio: 0.99 });
  await expect(panel(page, "Pre-flight")).toContainText(
    "NOMAD_TOKEN lacks node write; alloc-lifecycle in the namespace shop; write and destroy on",
  );
  await expect(page.getByRole("button", { name: /^Move \d/ })).toBeDisabled();
  await screenshots(page, "preflight-failed");

  // Nomad agrees with the pre-flight on what the shorthand grants.
  const env = { ...nomad.env, NOMAD_TOKEN: await nomad.tokenWith(shorthand) };
  const mayKeepAJournal = await new Nomad(nomad.address, nomad.dir, env.NOMAD_TOKEN)
    .api("var/plimsoll/probe", { Items: { a: "b" } })
    .then(
      () => true,
      () => false,
    );
  expect((await verdict(env.NOMAD_TOKEN))[0]).toBe(mayKeepAJournal ? 0 : 2);
});

test("an order to a run whose process has died is not accepted", async ({ lab, page, log }) => {
  log.allow(/504/);
  const nomad = await lab.nomad();
  await stacked(lab, nomad, service("api", 3, 100));
  const [saved, one, two] = [await plan(lab, nomad), await lab.serve(nomad.env), await lab.serve(nomad.env)];
  const { id } = (await (await post(one.url, "runs?step=true", saved)).json()) as { id: string };
  await page.goto(`${two.url}/rebalance/runs/${id}`);
  await signIn(page);
  await expect(headline(page)).toHaveText("Paused before the next move");
  await one.child.stop("SIGKILL");
  await page.getByRole("button", { name: "Resume" }).click();
  await expect(page.getByRole("alert")).toContainText("has not confirmed the order to resume");
  await screenshots(page, "run-unconfirmed");
});
