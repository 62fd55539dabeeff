// Tests that the mirror follows changes in Nomad. `faults.spec.ts` tests what happens when Nomad fails.

import type { Coverage } from "../support/api-types.ts";
import { expect, expectExitCode, getJson, test } from "../support/fixtures.ts";
import { service, systemJob } from "../support/nomad.ts";
import { headline, notices, panel, saveScreenshots } from "../support/pages.ts";
import { startProxy } from "../support/proxy.ts";
import { onFrame } from "../support/websocket.ts";

test("changes reach an open page as patches, new namespaces and purges included", async ({ lab, page }) => {
  const nomad = await lab.startNomad();
  // The interval is so long that a periodic resync cannot be the reason for any update.
  const { url } = await lab.serve(nomad.env, "--resync", "1h");
  const kinds: string[] = [];
  onFrame(page, ({ kind }) => kinds.push(kind));
  await page.goto(url);
  await expect(headline(page)).toHaveText("No node is ready and eligible");
  await expect(page.getByRole("status")).toHaveText("live");
  await saveScreenshots(page, "empty");

  await lab.addNodes(nomad, "one", { name: "small", memory: 200 });
  await nomad.register(systemJob("later:agent", 256));
  await expect(headline(page)).toHaveText("later/agent 1/2");
  await nomad.setEligibility("small", "ineligible");
  await expect(headline(page)).toHaveText("later/agent 1/1, 1 ineligible");
  await expect(page.locator(".lead .mark")).toHaveAccessibleName("warning");

  await nomad.api("job/agent?namespace=later&purge=true", undefined, "DELETE");
  await expect(headline(page)).toHaveText("small is ineligible and idle");
  await expect(page.locator(".stats")).toContainText("Allocations0");
  expect(kinds.filter((kind) => kind === "patch").length).toBeGreaterThanOrEqual(3);
});

test("open heatmaps are repainted when only a node's load changes", async ({ lab, page }) => {
  const nomad = await lab.startClusterWithGap();
  await lab.addNodes(nomad, { name: "other", pool: "a" });
  await page.goto(`${(await lab.serve(nomad.env)).url}/rebalance`);
  const painted = () =>
    page.getByRole("application").evaluateAll((maps: HTMLCanvasElement[]) =>
      maps.map((map) => {
        const [red, green, blue] = map.getContext("2d")?.getImageData(6, 48, 1, 1).data ?? [0, 0, 0];
        return (red + green + blue) / 3;
      }),
    );
  await expect(panel(page, "After")).toBeVisible();
  await expect.poll(async () => Math.min(...(await painted()))).toBeGreaterThan(200);
  for (let round = 0; round < 4; round++) {
    const [lightness] = await painted();
    await nomad.deploy(service(`load-${round}`, 1, 700, { job: { NodePool: "a" } }), 1);
    await expect.poll(async () => Math.max(...(await painted())), `round ${round}`).toBeLessThan(lightness);
  }
});

test("events are applied during a resync, and the resync's older data does not undo them", async ({ lab, page }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "one");
  await nomad.deploy(systemJob("agent", 64), 1);
  const held: ((pass: boolean) => void)[] = [];
  let holding = false;
  // Hold back only the deployment list, so that the other lists are read before the next change.
  const beforeRequest = (request: { url?: string }) =>
    !(holding && /deployments\?namespace=[^&]*$/.test(request.url ?? "")) ||
    new Promise<boolean>((pass) => held.push(pass));
  await page.goto(
    (await lab.serve({ NOMAD_ADDR: await startProxy(lab, nomad, { beforeRequest }) }, "--resync", "1s")).url,
  );
  await expect(panel(page, "System jobs")).toContainText("1/1");
  holding = true;
  // Make a write, because Plimsoll skips the resync if nothing has changed in Nomad.
  await nomad.register(service("idle", 0, 64));
  await expect.poll(() => held.length).toBe(1);

  await lab.addNodes(nomad, "two");
  await expect(panel(page, "System jobs")).toContainText("2/2");
  held[0](true);
  await expect.poll(() => held.length, "the next resync has started, so the first one is applied").toBe(2);
  await page.reload();
  await expect(panel(page, "System jobs")).toContainText("2/2");
});

test("without an event stream, Plimsoll polls and shows a notice", async ({ lab, page }) => {
  const nomad = await lab.startNomad(0, { EVENTS: "false" });
  await lab.addNodes(nomad, "one");
  await page.goto((await lab.serve(nomad.env, "--resync", "1h")).url);
  await expect(notices(page)).toContainText("Polling Nomad.");
  await nomad.register(systemJob("agent", 8192));
  await expect(headline(page)).toHaveText("agent 0/1");
});

test("bare NaN and Inf are read, in lists and in events", async ({ lab, page }) => {
  const nomad = await lab.startClusterWithGap();
  const rewrittenPaths = new Set<string>();
  const rewrite = (body: string, path: string) =>
    body.replaceAll('"ClientStatus":', (field) => {
      rewrittenPaths.add(path.split("?")[0]);
      return `"Scores":{"NormScore":+Inf.0,"binpack":NaN,"spread":-Inf},${field}`;
    });
  await page.goto((await lab.serve({ NOMAD_ADDR: await startProxy(lab, nomad, { rewrite }) }, "--resync", "1h")).url);
  await expect(headline(page)).toHaveText("autoscaler 3/4");
  await lab.addNodes(nomad, "new");
  await expect(headline(page)).toHaveText("autoscaler 4/5");
  await expect(notices(page)).toBeEmpty();
  expect([...rewrittenPaths]).toEqual(expect.arrayContaining(["/v1/allocations", "/v1/event/stream"]));
});

test("one unreadable object is reported, and the rest of the cluster is still shown", async ({ lab, page }) => {
  const nomad = await lab.startClusterWithGap();
  await nomad.deploy(service("odd", 1, 77), 1);
  const [odd] = await nomad.allocs("odd");
  let broken = true;
  const rewrite = (body: string) => (broken ? body.replaceAll('"MemoryMB":77', '"MemoryMB":"a lot"') : body);
  const env = { NOMAD_ADDR: await startProxy(lab, nomad, { rewrite }) };
  await page.goto((await lab.serve(env, "--resync", "2s")).url);
  await expect(notices(page)).toContainText(
    `allocation ${odd.ID} (AllocatedResources.Tasks.main.Memory.MemoryMB has an unexpected value)`,
  );
  await expect(headline(page)).toHaveText("autoscaler 3/4");
  await expect(page.getByRole("link", { name: "Review the move", exact: true })).toHaveCount(0);
  expectExitCode(await lab.run(["check"], env), 2);

  broken = false;
  await expect(notices(page)).toBeEmpty();
  await expect(page.getByRole("link", { name: "Review the move", exact: true })).toBeVisible();
});

test("a job whose ID looks like one of Nomad's routes is read like any other", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "one");
  const ids = ["infra/deployment", "infra/summary", "team/evaluate", "team/versions"];
  for (const id of ids) await nomad.register(systemJob(id, 8192));
  await nomad.register(systemJob("infra/summary", 9000));
  const { code, stdout, stderr } = await lab.run(["check", "--json"], nomad.env);
  const shortfalls = (JSON.parse(stdout) as Coverage).jobs.map((job) => [job.job, job.nodes[0].reasons[0].short]);
  expect({ code, stderr, shorts: shortfalls }).toEqual({
    code: 1,
    stderr: "",
    shorts: ids.map((id) => [id, id === "infra/summary" ? 4904 : 4096]),
  });

  await nomad.register(systemJob("..", 64));
  const unaddressable = await lab.run(["check"], nomad.env);
  expect(unaddressable).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Skipped: job .."),
    stdout: expect.stringContaining("infra/summary"),
  });
});

test("each federated region has its own cluster state", async ({ lab, page }) => {
  const home = await lab.startNomad();
  const other = await lab.startNomad(1, { REGION: "eu", JOIN: home.dir });
  await expect.poll(() => home.api("regions")).toEqual(["eu", "global"]);
  await other.deploy(systemJob("agent", 64), 1);
  const { url } = await lab.serve(home.env);
  await page.goto(url);
  await expect(headline(page)).toHaveText("No node is ready and eligible");

  await page.getByLabel("Region").selectOption("eu");
  await panel(page, "System jobs").getByRole("link", { name: "agent" }).click();
  await expect(page).toHaveURL(`${url}/coverage/default/agent?region=eu`);
  await expect(headline(page)).toHaveText("agent 1/1");
  expect(await getJson(`${url}/api/v1/plan?region=eu`)).toMatchObject({ region: "eu" });
  expect(JSON.parse((await lab.run(["snapshot"], { ...home.env, NOMAD_REGION: "eu" })).stdout)).toMatchObject({
    region: "eu",
  });

  await page.goto(`${url}/?region=mars`);
  await expect(headline(page)).toHaveText("There is no region mars");
});
