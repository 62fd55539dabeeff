// Who may see and do what, on a real Nomad with ACLs and mutual TLS.

import type { Page } from "@playwright/test";
import type { Plan, Run, Runs } from "../support/contract.ts";
import { KEY, type Lab, type Server, expect, getJson, test, untilReady } from "../support/fixtures.ts";
import { onFrame } from "../support/frames.ts";
import { type Nomad, policy, service, system } from "../support/nomad.ts";
import { Description } from "../support/openapi.ts";
import { audit, enter, headline, notices, offer, panel, screenshots, signIn } from "../support/pages.ts";
import { proxy } from "../support/proxy.ts";

const SECURED = { ACL: "true", TLS: "true" };
const EVERY_NAMESPACE = /namespace "\*" \{[^}]*\}/;
const ONE_NAMESPACE = policy("view").replace(EVERY_NAMESPACE, "");
const ONLY_JOBS = 'namespace "default" { policy = "read" }';
const HIDDEN = /shop|cache|kiosk/;
const BADGE_KEY = "a-key-for-badges-only";
const METRICS_KEY = "a-key-for-metrics-only";

const as = (secret: string): RequestInit => ({ headers: secret ? { Authorization: `Bearer ${secret}` } : {} });

/** Its own token may only look, so a write that succeeds was made with the caller's. */
async function closed(lab: Lab, nomad: Nomad, ...args: string[]): Promise<Server> {
  const keys = { PLIMSOLL_BADGE_KEY: BADGE_KEY, PLIMSOLL_METRICS_KEY: METRICS_KEY };
  const env = { ...nomad.env, ...keys, NOMAD_TOKEN: await nomad.tokenWith(policy("view")), PLIMSOLL_LOG: "trace" };
  const server = await lab.serve(env, "--viewers", "token", ...args);
  await untilReady(server.url);
  return server;
}

/** Every address that a page asks for, and all that its sockets are sent. */
function tap(page: Page): string[] {
  const heard: string[] = [];
  page.on("request", (request) => heard.push(request.url()));
  onFrame(page, ({ text }) => heard.push(text));
  return heard;
}

test("a runbook's link leads through the sign-in to its view, and a revoked token is signed out", async ({
  lab,
  page,
  log,
}) => {
  const nomad = await lab.threeOfFour(SECURED);
  const { url, child } = await closed(lab, nomad);
  const [token, heard] = [await nomad.issue({ Name: "on call" }, policy("view")), tap(page)];
  const link = `${url}/coverage/default/autoscaler?scope=all`;
  await page.goto(`data:text/html,<a href="${link}">Runbook</a>`);
  await page.getByRole("link").click();
  await expect(headline(page)).toHaveText("Sign in to see this page");
  await audit(page, "sign-in");
  expect(heard.filter((text) => text.startsWith("{")).join()).not.toMatch(/autoscaler|spare|global/);

  log.allow(/401/);
  const unknown = crypto.randomUUID();
  await offer(page, unknown);
  await expect(page.getByRole("alert")).toContainText("Nomad does not accept that token");
  await screenshots(page, "sign-in-refused");
  await enter(page, ` ${token} `);
  await expect(headline(page)).toContainText("autoscaler 3/4");
  await expect(page).toHaveURL(link);
  await expect(page.getByRole("button", { name: "Sign out" })).toHaveAttribute("title", /^Signed in as on call/);

  // The cookie is Strict, so it is not sent with a link from another site. The view comes all the same.
  await page.goto(`data:text/html,<a href="${url}/rebalance">Runbook</a>`);
  await page.getByRole("link").click();
  await page.getByRole("button", { name: "Sign in to carry it out" }).click();
  await expect(page.getByRole("dialog")).toContainText("which may only look");
  await screenshots(page, "sign-in-as-operator");
  await page.keyboard.press("Escape");

  const cookies = await page.context().cookies();
  expect(cookies).toMatchObject([{ httpOnly: true, sameSite: "Strict" }]);
  const inReach = await page.evaluate(() => {
    const typed = [...document.querySelectorAll("input")].map((input) => input.value);
    return JSON.stringify([
      document.cookie,
      localStorage,
      sessionStorage,
      history.state,
      typed,
      document.body.outerHTML,
    ]);
  });

  // Every tab follows a sign-out, and a sign-in.
  const tab = await page.context().newPage();
  await tab.goto(link);
  await tab.getByRole("button", { name: "Sign out" }).click();
  await expect(headline(page)).toHaveText("Sign in to see this page");
  await enter(page, token);
  await expect(headline(tab)).toContainText("autoscaler 3/4");
  await tab.close();

  await nomad.revoke(token);
  await expect(headline(page)).toHaveText("You have been signed out", { timeout: 60_000 });
  await screenshots(page, "signed-out");
  expect((await page.request.get(`${url}/api/v1/coverage`)).status()).toBe(401);

  const brief = await nomad.tokenFor("20s", policy("view"));
  await enter(page, brief);
  await expect(headline(page)).toHaveText("You have been signed out", { timeout: 60_000 });
  const everything = [inReach, cookies[0].value, ...heard, child.stdout, child.stderr].join();
  expect([token, unknown, brief].filter((secret) => everything.includes(secret))).toEqual([]);
  expect(child.stderr).toMatch(/audit: signed in .*on call/);
});

test("an operator moves work with their own token, and one namespace sees it as other work", async ({
  lab,
  page,
  visitor,
}) => {
  const nomad = await lab.threeOfFour(SECURED);
  await nomad.register(system("shop:kiosk", 9000));
  const { url } = await closed(lab, nomad);
  const heard = tap(visitor);
  await visitor.goto(`${url}/nodes/full`);
  await enter(visitor, await nomad.tokenWith(ONE_NAMESPACE));
  await expect(notices(visitor)).toContainText("Your token reads only the jobs in default.");
  await expect(visitor.getByRole("row", { name: /other work/ })).toHaveCount(3);
  await audit(visitor, "one-namespace-node");
  for (const path of [
    "/",
    "/placement?view=inside",
    "/placement?view=jobs",
    "/coverage",
    "/what-if?drain=full",
    "/scheduler",
  ]) {
    await visitor.goto(url + path);
    await expect(headline(visitor)).toBeVisible();
  }
  await visitor.goto(`${url}/rebalance?job=autoscaler`);
  await expect(visitor.getByRole("heading", { name: /other work/ })).toBeVisible();
  await screenshots(visitor, "one-namespace-plan");

  await page.goto(`${url}/rebalance?job=autoscaler`);
  await enter(page, await nomad.issue({ Name: "day shift" }, policy("operate")));
  await expect(notices(page)).toBeEmpty();
  await page.getByRole("button", { name: "Carry it out…" }).click();
  await page.getByRole("button", { name: "Move 1 allocation" }).click();
  await expect(headline(page)).toContainText("Done", { timeout: 90_000 });
  await expect(page.getByText(/day shift \(\w{8}\)/).first()).toBeVisible();
  expect(await nomad.healthy("autoscaler")).toHaveLength(4);

  await visitor.goto(page.url());
  await expect(headline(visitor)).toHaveText("Done: the plan was carried out");
  await screenshots(visitor, "one-namespace-run");
  const ids = (await nomad.allocs("cache")).map(({ ID }) => ID.slice(0, 8));
  expect(heard.join().match(new RegExp(`.{0,80}(${[HIDDEN.source, ...ids].join("|")}).{0,20}`, "g"))).toBeNull();

  // A namespace that comes later is as hidden as any, in a page that is already open.
  await visitor.goto(`${url}/nodes/spare-1`);
  const rows = visitor.getByRole("row", { name: /other work/ });
  await expect(headline(visitor)).toBeVisible();
  const before = await rows.count();
  await nomad.deploy(service("late:shopper", 4, 16, { job: { Constraints: [{ Operand: "distinct_hosts" }] } }), 4);
  await expect(rows).toHaveCount(before + 1);
  expect(heard.join()).not.toMatch(HIDDEN);
});

test("a token is shown no more than Nomad shows it, and is told why", async ({ lab, page, log }) => {
  const nomad = await lab.threeOfFour({ ACL: "true" });
  await nomad.register(service("report", 2, 9000));
  const { url } = await closed(lab, nomad);
  const tokens = {
    noPolicy: await nomad.issue({ Policies: ["absent"] }),
    nodeDeny: await nomad.tokenWith(policy("operate"), 'node { policy = "deny" }'),
    jobs: await nomad.tokenWith(ONLY_JOBS),
    nodes: await nomad.tokenWith(ONLY_JOBS, 'node { policy = "read" }'),
    view: await nomad.tokenWith(policy("view")),
  };
  const alloc = (await nomad.allocs("autoscaler"))[0];
  await nomad.api("var/plimsoll/probe", { Items: { a: "b" } });
  // Each route of Plimsoll's, with the routes of Nomad's that give what it shows.
  const ofNodes = ["nodes/full", "coverage", "findings", "timeline", "plan", "what-if?drain=full", "fit?cpu=1"];
  const sources: [string, ...string[]][] = [
    ...ofNodes.map((path): [string, string] => [`/api/v1/${path}`, "nodes"]),
    ["/heatmap.csv", "nodes"],
    ["/heatmap.svg", "nodes"],
    ["/metrics", "nodes"],
    ["/api/v1/snapshot", "nodes", "allocations?namespace=shop"],
    ["/api/v1/scheduler", "nodes", "operator/scheduler/configuration"],
    ["/api/v1/runs", "nodes", "var/plimsoll/probe"],
    [`/api/v1/allocations/${alloc.ID}`, `allocation/${alloc.ID}`],
  ];
  for (const [name, token] of Object.entries(tokens)) {
    for (const [path, ...own] of sources) {
      const answers = await Promise.all(own.map((each) => fetch(`${nomad.address}/v1/${each}`, as(token))));
      const shown = await fetch(url + path, as(token));
      expect(shown.ok, `${path} for ${name}`).toBe(answers.every(({ ok }) => ok));
    }
  }
  expect((await fetch(`${url}/api/v1/runs/x/stop`, { method: "POST", ...as(tokens.nodeDeny) })).status).toBe(403);
  expect(await (await fetch(`${url}/badge/default/autoscaler.svg`, as(tokens.jobs))).text()).toContain("3 running");

  const heard = tap(page);
  await page.goto(`${url}/coverage/default/autoscaler`);
  await enter(page, tokens.jobs);
  await expect(headline(page)).toHaveText("autoscaler has 3 running allocations on 3 nodes");
  await expect(notices(page)).toContainText("Your token cannot read nodes.");
  await audit(page, "only-jobs-job");
  await panel(page, "Allocations").getByRole("link", { name: alloc.NodeName }).click();
  await expect(headline(page)).toHaveText(`Your jobs have 1 allocation on ${alloc.NodeName}`);
  await panel(page, "Allocations").getByRole("link", { name: "autoscaler" }).click();
  await expect(headline(page)).toContainText(`runs on ${alloc.NodeName}`);
  await page.getByRole("link", { name: "Plimsoll", exact: true }).click();
  await expect(panel(page, "Jobs")).toContainText("2 not placed");
  await audit(page, "only-jobs-overview");
  await page.goto(`${url}/placement`);
  await expect(headline(page)).toHaveText("Your token cannot read nodes");
  await audit(page, "only-jobs-hidden");
  expect(heard.filter((text) => text.startsWith("{")).join()).not.toMatch(
    /"full"|shop|cache|scheduler uses|\bdc1\b|3\/4/,
  );

  for (const [token, path, refusal] of [
    [tokens.noPolicy, "/", "Your token cannot read jobs or nodes"],
    [tokens.nodes, "/scheduler", "Your token cannot read the scheduler's settings"],
  ]) {
    await page.getByRole("button", { name: "Sign out" }).click();
    await expect(headline(page)).toHaveText("Sign in to see this page");
    await page.goto(url + path);
    await enter(page, token);
    await expect(headline(page)).toHaveText(refusal);
  }

  log.allow(/400/);
  await page.goto(`${url}/coverage?regoin=eu`);
  await expect(headline(page)).toHaveText("This link has a mistake");
  await screenshots(page, "mistyped-link");
});

test("a sign-out revokes its cookie on every replica and across a restart, or says that it has not", async ({
  lab,
  page,
  log,
}) => {
  const nomad = await lab.nomad(0, { ACL: "true" });
  const [viewer, operator] = [await nomad.tokenWith(policy("view")), await nomad.tokenWith(policy("operate"))];
  const writer = await nomad.tokenWith(policy("view"), policy("sign-out"));
  const start = async (NOMAD_TOKEN: string, ...args: string[]) => {
    const env = { ...nomad.env, NOMAD_TOKEN, PLIMSOLL_COOKIE_KEY: "a-cookie-key-for-tests" };
    const { url } = await lab.serve(env, "--viewers", "token", ...args);
    await untilReady(url);
    return url;
  };
  const [writing, reading] = await Promise.all([start(writer, "--read-only"), start(viewer)]);
  const cookieOf = async (token: string) => {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(`${writing}/api/v1/session`, {
      method: "POST",
      headers,
      body: JSON.stringify({ token }),
    });
    return response.headers.getSetCookie()[0].split(";")[0];
  };
  const status = async (url: string, Cookie: string) =>
    (await fetch(`${url}/api/v1/coverage`, { headers: { Cookie } })).status;
  const signOut = async (url: string, Cookie: string) =>
    (await fetch(`${url}/api/v1/session`, { method: "DELETE", headers: { Cookie } })).status;

  const [kept, ofViewer, ofOperator] = await Promise.all([viewer, viewer, operator].map(cookieOf));
  expect(await status(reading, ofViewer)).toBe(200);
  expect([await signOut(writing, ofViewer), await status(writing, ofViewer)]).toEqual([204, 401]);
  await expect.poll(() => status(reading, ofViewer), { timeout: 10_000 }).toBe(401);
  // That server's token cannot write the Variable, so the operator's own does.
  expect(await signOut(reading, ofOperator)).toBe(204);
  await expect.poll(() => status(writing, ofOperator), { timeout: 10_000 }).toBe(401);
  const restarted = await start(viewer);
  expect(await Promise.all([kept, ofViewer, ofOperator].map((it) => status(restarted, it)))).toEqual([200, 401, 401]);
  const stored = JSON.stringify(await nomad.api("var/plimsoll/sign-outs"));
  expect([viewer, operator].filter((secret) => stored.includes(secret))).toEqual([]);
  const doctor = async (NOMAD_TOKEN: string) => (await lab.run(["doctor"], { ...nomad.env, NOMAD_TOKEN })).stdout;
  expect(await doctor(viewer)).toContain("It may not save sign-outs");
  expect(await doctor(writer)).toContain("It may save sign-outs");

  log.allow(/502|ERR_FAILED/);
  await page.goto(reading);
  await enter(page, viewer);
  await page.route("**/api/v1/session", (route) => route.abort());
  await page.getByRole("button", { name: "Sign out" }).click();
  await expect(page.getByRole("alert")).toContainText("you may still be signed in");
  await page.unrouteAll();
  await page.getByRole("button", { name: "Sign out" }).click();
  await expect(page.getByRole("alert")).toContainText("deploy/sign-out.policy.hcl");
  await expect(headline(page)).toHaveText("Sign in to see this page");
  await audit(page, "sign-out-failed");
});

const ROLES = ["stranger", "revoked", "badge", "metrics", "one", "viewer", "narrow", "operator", "key"] as const;
const [ALL, READ, WRITE] = [
  "200 200 200 200 200 200 200 200 200",
  "401 401 401 401 200 200 200 200 200",
  (status: number, key = status) => `401 401 401 401 403 403 403 ${status} ${key}`,
] as const;

/** What follows each route's path, and its status for each of ROLES. */
const WALK: Record<string, [string, string]> = {
  "GET /api/v1/findings": ["", READ],
  "GET /api/v1/timeline": ["", READ],
  "GET /api/v1/scheduler": ["?algorithm=spread", READ],
  "GET /api/v1/coverage": ["", READ],
  "GET /api/v1/coverage/{namespace}/{job}": ["", READ],
  "GET /api/v1/jobs/{namespace}/{job}": ["", READ],
  "GET /api/v1/nodes/{name}": ["", READ],
  "GET /api/v1/allocations/{id}": ["", "401 401 401 401 404 200 404 200 200"],
  "GET /api/v1/search": ["?q=c", READ],
  "GET /api/v1/fit": ["?memory=4000", READ],
  "GET /api/v1/what-if": ["?drain=full", READ],
  "GET /api/v1/evaluation": ["?job=autoscaler", READ],
  "GET /api/v1/plan": ["", READ],
  "GET /api/v1/runs": ["", READ],
  "GET /api/v1/runs/{id}": ["", READ],
  "GET /api/v1/snapshot": ["", "401 401 401 401 403 200 403 200 200"],
  "POST /api/v1/preflight": ["", WRITE(200)],
  "POST /api/v1/runs": ["?parallel=0", WRITE(400)],
  "POST /api/v1/runs/{id}/{order}": ["", WRITE(409)],
  // Neither the operator's token nor the server's, with which the key acts, has these rights.
  "POST /api/v1/evaluation": ["", WRITE(403, 502)],
  "POST /api/v1/scheduler": ["", WRITE(403)],
  "GET /heatmap.svg": ["?view=inside", READ],
  "GET /heatmap.csv": ["?view=jobs", READ],
  "GET /badge/{namespace}/{file}": ["", "401 401 200 401 200 200 200 200 200"],
  "GET /metrics": ["", "401 401 401 200 200 200 200 200 200"],
  "GET /api/v1/session": ["", "200 401 200 200 200 200 200 200 200"],
  "POST /api/v1/session": ["", "401 401 401 401 204 204 204 204 204"],
  "DELETE /api/v1/session": ["", ALL.replaceAll("200", "204")],
  "GET /api/v1/view": ["?link=/", "200 401 200 200 200 200 200 200 200"],
  // Not a WebSocket, which the pages above have shown.
  "GET /api/v1/live": ["?link=/", "400 401 400 400 400 400 400 400 400"],
  "GET /api/v1/openapi.json": ["", ALL],
  "GET /healthz": ["", ALL],
  "GET /readyz": ["", ALL],
};

test("every route answers every role as it should, and as it is described", async ({ lab }) => {
  const nomad = await lab.threeOfFour(SECURED);
  const { url, child } = await closed(lab, nomad, "--trust-proxy", "127.0.0.1");
  const narrow = policy("operate").replace(EVERY_NAMESPACE, "");
  const [revoked, one, viewer, narrowOperator, operator] = await Promise.all(
    [policy("operate"), ONE_NAMESPACE, policy("view"), narrow, policy("operate")].map((rules) =>
      nomad.tokenWith(rules),
    ),
  );
  await nomad.revoke(revoked);
  const secrets = ["", revoked, BADGE_KEY, METRICS_KEY, one, viewer, narrowOperator, operator, KEY];
  const read = async <T>(path: string) => (await (await fetch(`${url}/api/v1/${path}`, as(viewer))).json()) as T;

  // A run that has ended, and a stack that is left for a new plan.
  const env = { ...nomad.env, NOMAD_TOKEN: operator };
  expect(await lab.run(["apply", "-", "--yes"], env, JSON.stringify(await read("plan?goal=coverage")))).toMatchObject({
    code: 0,
  });
  await nomad.register(system("shop:kiosk", 9000));
  await expect.poll(async () => (await read<Runs>("runs")).runs[0]?.outcome).toBe("done");
  await expect.poll(async () => (await read<Plan>("plan")).moves.length).toBeGreaterThan(0);
  const bodies: Record<string, unknown> = {
    preflight: await read("plan"),
    runs: await read("plan"),
    evaluation: await read("evaluation?job=autoscaler"),
    scheduler: (await read<{ proposal: { change: object } }>("scheduler?algorithm=spread")).proposal.change,
  };
  const [run, alloc] = [(await read<Runs>("runs")).runs[0].id, (await nomad.allocs("cache"))[0].ID];
  const names = { namespace: "default", job: "autoscaler", name: "full", file: "autoscaler.svg", order: "stop" };

  const description = await Description.of(url);
  expect(description.routes.toSorted()).toEqual(Object.keys(WALK).sort());
  const statuses: Record<string, [string, string]> = {};
  for (const [number, [route, [query]]] of Object.entries(WALK).entries()) {
    const [method, pattern] = route.split(" ");
    const values: Record<string, string> = { ...names, id: pattern.includes("runs") ? run : alloc };
    const path = pattern.replace(/\{(\w+)\}/g, (_, name: string) => values[name]) + query;
    const answers = [];
    for (const [place, role] of ROLES.entries()) {
      const secret = secrets[place];
      const data = pattern.endsWith("session") ? { token: secret } : bodies[pattern.split("/")[3]];
      // Each route's wrong guesses come from an address of their own.
      const headers = {
        ...as(secret).headers,
        "Content-Type": "application/json",
        "X-Forwarded-For": `192.0.2.${number}`,
      };
      const response = await fetch(url + path, {
        method,
        headers,
        body: method === "POST" ? JSON.stringify(data) : undefined,
      });
      const body = await response.text();
      answers.push(response.status);
      description.check(route, response.status, response.headers.get("content-type") ?? "", body);
      expect(
        secrets.filter((each) => each && body.includes(each)),
        `${route} as ${role}`,
      ).toEqual([]);
      if (pattern.endsWith("openapi.json")) continue;
      if (["one", "narrow"].includes(role)) expect(body, `${route} as ${role}`).not.toMatch(HIDDEN);
      if (["stranger", "revoked"].includes(role)) expect(body, `${route} as ${role}`).not.toMatch(/shop|spare|\d\/4/);
    }
    statuses[route] = [query, answers.join(" ")];
  }
  expect(statuses).toEqual(WALK);
  expect(await (await fetch(`${url}/badge/default/autoscaler.svg?key=${BADGE_KEY}`)).text()).toContain("/4");
  expect(secrets.filter((secret) => secret && child.stderr.includes(secret))).toEqual([]);
  expect(child.stderr).toMatch(/audit: credential refused peer=192\.0\.2\.0 /);
  expect(await nomad.ineligible()).toEqual([]);
});

test("a token that is revoked behind its fence has that lifted with the server's", async ({ lab, page }) => {
  const nomad = await lab.threeOfFour({ ACL: "true" });
  const token = await nomad.tokenWith(policy("operate"));
  const exit = async ({ url }: { url?: string }) => {
    if (url?.includes("/stop")) await nomad.revoke(token);
    return true;
  };
  const env = { NOMAD_ADDR: await proxy(lab, nomad, { exit }), NOMAD_TOKEN: await nomad.tokenWith(policy("operate")) };
  const { url, child } = await lab.serve(env);
  await page.goto(`${url}/rebalance?job=autoscaler`);
  await signIn(page, token);
  await page.getByRole("button", { name: "Carry it out…" }).click();
  await page.getByRole("button", { name: "Move 1 allocation" }).click();

  // The run itself lifts it, and not a recovery once the lock has lapsed.
  expect(await child.printed(/(write="lift".*)\n/)).toMatch(/outcome="done" by="a token \(/);
  await expect.poll(() => nomad.ineligible()).toEqual([]);
  await expect(notices(page)).toContainText("You have been signed out.", { timeout: 60_000 });
  const run = () => getJson<Run>(page.url().replace("/rebalance", "/api/v1"));
  await expect.poll(async () => (await run()).summary.outcome, { timeout: 90_000 }).not.toBeNull();
});

test("with ACLs off no token signs in, and --viewers token does not start", async ({ lab, page }) => {
  const nomad = await lab.nomad();
  const { url } = await lab.serve(nomad.env);
  for (const token of ["", "anonymous", "acls-disabled", crypto.randomUUID(), "00000000-0000-0000-0000-000000000000"]) {
    const response = await page.request.post(`${url}/api/v1/session`, { data: { token } });
    expect([response.status(), response.headers()["set-cookie"]], token).toEqual([401, undefined]);
  }
  expect((await fetch(`${url}/api/v1/runs/x/stop`, { method: "POST", ...as(crypto.randomUUID()) })).status).toBe(401);
  await page.goto(url);
  await page.getByRole("button", { name: "Sign in" }).click();
  await expect(page.getByLabel("Operator key", { exact: true })).toBeFocused();

  const refusal = { code: 2, stderr: expect.stringContaining("needs a Nomad with ACLs on") as unknown };
  const start = (...args: string[]) => lab.run(["--viewers", "token", "--listen", "127.0.0.1:0", ...args], nomad.env);
  expect([await start(), await start("--demo")]).toMatchObject([refusal, refusal]);

  // If Nomad starts later, it lets nobody in meanwhile, and gives up once it knows.
  await nomad.cluster("stop-server");
  const early = await lab.serve(nomad.env, "--viewers", "token");
  expect((await fetch(`${early.url}/api/v1/coverage`, as(crypto.randomUUID()))).status).toBe(503);
  await nomad.cluster("start-server");
  expect(await early.child.ended).toMatchObject(refusal);
});
