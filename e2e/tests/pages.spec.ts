// Tests the pages in general: the demo, links, sign-in, and what a page does when its server is unreachable.

import type { Plan, Runs } from "../support/api-types.ts";
import { OPERATOR_KEY, PLIMSOLL, expect, getJson, test } from "../support/fixtures.ts";
import { type AllocStub, service, systemJob } from "../support/nomad.ts";
import { auditPage, headline, notices, panel, readHeatmap, saveScreenshots, signIn } from "../support/pages.ts";
import { Child, freePorts } from "../support/process.ts";
import { startProxy } from "../support/proxy.ts";

test("the demo needs no Nomad, says so on every page, and applies a plan", { tag: "@smoke" }, async ({ lab, page }) => {
  const { url } = await lab.serve({ PLIMSOLL_OPERATOR_KEY: "" }, "--demo");
  const pages = {
    overview: "",
    scheduler: "scheduler?algorithm=binpack&preempt_system=on",
    placement: "placement",
    coverage: "coverage",
    job: "coverage/platform/ingress",
    node: "nodes/shop-12",
    rebalance: "rebalance",
    "what-if": "what-if?memory=6000&driver=docker",
    drain: "what-if?drain=shop-12&drain=shop-03",
    "maintenance-empty": "maintenance",
    maintenance: "maintenance?where=name%3Dshop-*&method=start-first",
    jobs: "jobs",
    panel: "placement?node=shop-12",
  };
  for (const [name, path] of Object.entries(pages)) {
    await page.goto(`${url}/${path}`);
    await expect(page.getByRole("status")).toHaveText("demo");
    await expect(notices(page)).toContainText("The cluster is simulated.");
    await auditPage(page, `demo-${name}`);
  }

  await page.getByRole("link", { name: "Overview" }).click();
  await panel(page, "System jobs").getByRole("link", { name: "autoscaler" }).click();
  await page.getByRole("link", { name: "Review the move", exact: true }).click();
  await page.getByRole("button", { name: "Apply plan…" }).click();
  await page.getByRole("button", { name: "Move 1 allocation" }).click();
  await expect(headline(page)).toHaveText("Done: autoscaler now runs on shop-12");
  await expect(panel(page, "Coverage now")).toContainText("12/12");
  await page.getByRole("link", { name: "Rebalance" }).click();
  await expect(panel(page, "Recent runs")).toContainText("Done: autoscaler now runs on shop-12");
  await page.goto(`${url}/rebalance/runs`);
  await expect(panel(page, "Runs")).toContainText("Done: autoscaler now runs on shop-12");
});

test("search leads to a service's page, and from there to an allocation", { tag: "@smoke" }, async ({ lab, page }) => {
  const { url } = await lab.serve({}, "--demo");
  await page.goto(url);
  await expect(headline(page)).toBeVisible();
  await page.keyboard.press("/");
  await page.getByRole("combobox", { name: "Name or ID" }).fill("storefront");
  await page.getByRole("listbox", { name: "Matches" }).getByRole("option", { name: /^job/ }).click();
  await expect(page).toHaveURL(`${url}/jobs/shop/storefront`);
  await panel(page, "Allocations").getByRole("link", { name: "storefront[0]" }).first().click();
  await expect(headline(page)).toContainText("shop/storefront.storefront[0] is running on");

  await page.goto(`${url}/jobs/shop/absent`);
  await expect(headline(page)).toContainText("There is no job");
});

test("the heatmap's state is in the URL, and a cell leads to its node", async ({ lab, page }) => {
  const { url } = await lab.serve({}, "--demo");
  await page.goto(`${url}/placement`);
  const map = panel(page, "Placement");
  const byPool = await readHeatmap(map);
  await page.getByLabel("Colour by").selectOption("CPU");
  await page.getByLabel("Group by").selectOption("Datacenter");
  await expect(page).toHaveURL(`${url}/placement?metric=cpu&group=datacenter`);
  await page.reload();
  await expect(map).toContainText("CPU allocated");
  const byDatacenter = await readHeatmap(map);
  expect(byDatacenter.slice(0, 20).every((cell) => cell.tooltip.includes("eu-north"))).toBe(true);
  const lightness = (cells: typeof byPool) => cells.find((cell) => cell.name === "shop-12")?.lightness ?? NaN;
  expect(lightness(byDatacenter), "shop-12 is full of memory, not of CPU").toBeGreaterThan(lightness(byPool) + 50);

  await map.getByRole("application").hover({ position: { x: 30, y: 60 } });
  await expect(page.getByRole("tooltip")).toContainText(byDatacenter[0].name);
  await page.screenshot({ path: "e2e/screenshots/tooltip-light.png" });
  await page.mouse.down();
  await page.mouse.up();
  await expect(page).toHaveURL(new RegExp(`/placement\\?.*node=${byDatacenter[0].name}`));
  await page.getByRole("link", { name: "Open the node" }).click();
  await expect(page).toHaveURL(`${url}/nodes/${byDatacenter[0].name}`);
  await expect(panel(page, "Capacity")).toContainText(/Memory MB\s*8,704\s*512/);
  await page.goBack();
  await expect(page.getByLabel("Colour by")).toHaveValue("cpu");
});

test("names from the cluster stay text, in pages, links and SVG", async ({ lab, page }) => {
  const node = `a/b %2541 <img src=x onerror=alert(1)> & "ü" 節点?#`;
  const job = `x/%41&<b>"?#+`;
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, node);
  await nomad.deploy(service(`web/${job}`, 2, 2000), 2);
  await lab.addNodes(nomad, { name: "spare", datacenter: "<script>" });
  await nomad.deploy(systemJob(job, 256), 1);
  const { url } = await lab.serve(nomad.env);
  await page.goto(url);

  await panel(page, "System jobs").getByRole("link", { name: job }).click();
  await page.reload();
  await expect(headline(page)).toHaveText(`${job} 1/2`);
  await panel(page, "Missing").getByRole("link", { name: node }).click();
  await page.reload();
  await expect(headline(page)).toHaveText(`${node} · ready · 0 of 1 system job`);
  await page.getByRole("link", { name: "Review the move", exact: true }).click();
  await page.reload();
  await expect(headline(page)).toHaveText(`One move frees up capacity for ${job} on ${node}`);
  await saveScreenshots(page, "odd-names");
  await signIn(page);
  await page.getByRole("button", { name: "Apply plan…" }).click();
  await page.getByRole("button", { name: "Move 1 allocation" }).click();
  await expect(headline(page)).toHaveText(`Done: ${job} now runs on ${node}`);
  await expect(page.locator("main img")).toHaveCount(0);

  const elements = async (path: string) => {
    const parse = (text: string) =>
      [...new DOMParser().parseFromString(text, "image/svg+xml").querySelectorAll("*")].map((each) => [
        each.tagName,
        each.textContent,
      ]);
    return Object.fromEntries(await page.evaluate(parse, await (await fetch(url + path)).text())) as Record<
      string,
      string
    >;
  };
  const heatmap = await elements("/heatmap.svg?group=datacenter");
  expect(Object.keys(heatmap).sort()).toEqual(["rect", "svg", "text"]);
  expect(heatmap.svg).toContain("<script>");
  expect((await elements(`/badge/default/${encodeURIComponent(job)}.svg`)).title).toBe(`${job}: 2/2`);
});

test("an open confirmation warns when its plan is out of date, and a run can be stopped", async ({
  lab,
  page,
  browserConsole,
}) => {
  browserConsole.allow(/409/);
  const nomad = await lab.startClusterWithGap();
  // Hide the replacement's health from the run, so that it continues until it is stopped.
  const withoutHealth = (alloc: AllocStub) =>
    alloc.NodeName === "full" ? alloc : { ...alloc, DeploymentStatus: null };
  const rewrite = (body: string, path: string) =>
    path.includes("/allocations?") ? JSON.stringify((JSON.parse(body) as AllocStub[]).map(withoutHealth)) : body;
  await page.goto(
    `${(await lab.serve({ NOMAD_ADDR: await startProxy(lab, nomad, { rewrite }) })).url}/rebalance?goal=coverage`,
  );
  await signIn(page);
  await page.getByRole("button", { name: "Apply plan…" }).click();
  const confirm = page.getByRole("button", { name: "Move 1 allocation" });
  const spares = ["spare-1", "spare-2", "spare-3"];
  for (const name of spares) await nomad.setEligibility(name, "ineligible");
  await expect(page.getByRole("alert")).toContainText("The cluster has changed");
  await expect(confirm).toBeDisabled();
  await saveScreenshots(page, "plan-out-of-date");

  await nomad.setEligibility("spare-2", "eligible");
  await confirm.click();
  await expect(panel(page, "Log")).toContainText("All fenced nodes are eligible again.");
  await page.getByRole("button", { name: "Stop the run" }).click();
  await expect(page.locator(".lead")).toContainText(/The run was stopped.*shop\/cache\.main\[0\]/);
  expect(await nomad.ineligibleNodes()).toEqual(["spare-1", "spare-3"]);
  await saveScreenshots(page, "run-stopped");
});

test(
  "a page polls if its socket is blocked, and reports a stopped server",
  { tag: "@smoke" },
  async ({ lab, page, browserConsole }) => {
    browserConsole.allow(/ERR_CONNECTION_REFUSED|ERR_CONNECTION_RESET|ERR_EMPTY_RESPONSE/);
    const env = { PLIMSOLL_LISTEN: `127.0.0.1:${await freePorts(1)}` };
    const { url, child } = await lab.serve(env, "--demo");
    await page.routeWebSocket(/./, (socket) => socket.close());
    await page.goto(`${url}/coverage/default/autoscaler`);
    await expect(headline(page)).toHaveText("autoscaler 11/12");
    const plan = await getJson<Plan>(`${url}/api/v1/plan?job=autoscaler`);
    await page.request.post(`${url}/api/v1/runs`, { data: plan, headers: { Authorization: `Bearer ${OPERATOR_KEY}` } });
    await expect(headline(page)).toHaveText("autoscaler 12/12");

    await child.stop();
    await expect(notices(page)).toContainText("Plimsoll's server is not responding.");
    await expect(page.locator("main")).toHaveClass("stale");
    await saveScreenshots(page, "server-gone");
    await page.getByRole("navigation").getByRole("link", { name: "Jobs" }).click();
    await expect(page.locator("main")).toHaveText("This page will load once Plimsoll answers again.");
    await expect(page).toHaveTitle("Plimsoll");
    await page.goBack();
    await lab.serve(env, "--demo");
    await expect(headline(page)).toHaveText("autoscaler 11/12");
    await expect(page.locator("main")).not.toHaveClass("stale");
  },
);

test("after an upgrade, an open tab reloads itself once, even if it cannot parse the new views", async ({
  lab,
  page,
}) => {
  const { url } = await lab.serve({}, "--demo");
  let loads = 0;
  let sockets = 0;
  let upgrade = (): void => undefined;
  page.on("load", () => loads++);
  await page.routeWebSocket(/./, (socket) => {
    upgrade = () => socket.send(JSON.stringify({ whole: { build: "newer", shape: "unknown" } }));
    socket.connectToServer();
    sockets++;
  });
  await page.goto(`${url}/coverage/default/autoscaler`);
  await expect(headline(page)).toHaveText("autoscaler 11/12");
  upgrade();
  await expect.poll(() => [loads, sockets]).toEqual([2, 2]);
  await expect(headline(page)).toHaveText("autoscaler 11/12");

  // Simulate a reload that was served by a replica with the older build. The page must not reload again.
  upgrade();
  await expect.poll(() => sockets).toBe(3);
  expect(loads).toBe(2);
});

test("another site cannot use an operator's sign-in", { tag: "@smoke" }, async ({ lab, page, browserConsole }) => {
  browserConsole.allow(/403|CORS|ERR_FAILED/);
  const { url } = await lab.serve({}, "--demo");
  await page.goto(url);
  await signIn(page);

  // The other site is on another port of the same host, so the cookie is sent and only the origin check protects.
  const site = await lab.serveHttp((_, response) => response.end("<!doctype html><title>Another site</title>"));
  await page.goto(site);
  const body = JSON.stringify(await getJson<Plan>(`${url}/api/v1/plan`));
  const response = page.waitForResponse(`${url}/api/v1/runs`);
  const socket = await page.evaluate(
    async ({ url, body }) => {
      await fetch(`${url}/api/v1/runs`, { method: "POST", mode: "no-cors", credentials: "include", body }).catch(
        () => undefined,
      );
      const socket = new WebSocket(`${url.replace("http", "ws")}/api/v1/live?link=/`);
      return new Promise((done) => {
        socket.onmessage = () => done("open");
        socket.onerror = () => done("refused");
      });
    },
    { url, body },
  );
  expect((await response).status()).toBe(403);
  expect(socket).toBe("refused");
  expect((await getJson<Runs>(`${url}/api/v1/runs`)).runs).toEqual([]);
});

test("the sign-in link is printed only to a terminal, and works only once", async ({
  lab,
  page,
  otherUser,
  browserConsole,
}) => {
  browserConsole.allow(/401/);
  const piped = await lab.serve({}, "--demo");
  await getJson(`${piped.url}/api/v1/coverage`);
  expect(piped.child.stderr).not.toContain("#code=");

  // Stopping Python closes the terminal, which stops Plimsoll.
  const onTerminal = ["-c", "import pty, sys; pty.spawn(sys.argv[1:])", PLIMSOLL, "--demo", "--listen", "127.0.0.1:0"];
  const link = await lab
    .stopOnCleanup(new Child("python3", onTerminal, { PLIMSOLL_OPERATOR_KEY: OPERATOR_KEY }))
    .waitForOutput(/(http\S+#code=\w+)\s/);
  await page.goto(link);
  await expect(page.getByRole("button", { name: "Sign out" })).toBeVisible();
  expect(page.url().includes("code")).toBe(false);
  expect(await page.evaluate(() => document.cookie)).toBe("");

  await otherUser.goto(link);
  await expect(otherUser.getByRole("alert")).toContainText("That sign-in link has already been used");
  await saveScreenshots(otherUser, "sign-in");
  await page.getByRole("button", { name: "Sign out" }).click();
  await expect(page.getByRole("banner").getByRole("button", { name: "Sign in" })).toBeVisible();
});

test("listening on an address other than loopback requires --viewers", async ({ lab }) => {
  const { code, stderr } = await lab.run(["--demo", "--listen", "0.0.0.0:0"]);
  expect(code, stderr).toBe(2);
  expect(stderr).toContain("--viewers anyone");
});
