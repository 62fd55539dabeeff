// Tests who can see and do what, on a real Nomad with ACLs and mutual TLS.

import type { Page } from "@playwright/test";
import type { Maintenance, MaintenancePreview, Plan, Run, Runs } from "../support/api-types.ts";
import {
  type Lab,
  OPERATOR_KEY,
  type Server,
  expect,
  expectExitCode,
  getJson,
  test,
  waitUntilReady,
} from "../support/fixtures.ts";
import { type Nomad, readPolicy, service, systemJob } from "../support/nomad.ts";
import { OpenApiDocument } from "../support/openapi.ts";
import {
  auditPage,
  completeSignIn,
  headline,
  notices,
  panel,
  saveScreenshots,
  signIn,
  submitSecret,
} from "../support/pages.ts";
import { startProxy } from "../support/proxy.ts";
import { onFrame } from "../support/websocket.ts";

const SECURED = { ACL: "true", TLS: "true" };
const EVERY_NAMESPACE = /namespace "\*" \{[^}]*\}/;
const ONE_NAMESPACE = readPolicy("view").replace(EVERY_NAMESPACE, "");
const ONLY_JOBS = 'namespace "default" { policy = "read" }';
/** What an error shows as an example of an allocation's name, in any cluster. */
const EXAMPLE_NAME = "such as shop/web.main[0]";
const HIDDEN_NAMES = /shop|cache|kiosk/;
const BADGE_KEY = "a-key-for-badges-only";
const METRICS_KEY = "a-key-for-metrics-only";

const withToken = (secret: string): RequestInit => ({ headers: secret ? { Authorization: `Bearer ${secret}` } : {} });

/** Starts a server that requires sign-in. Its own token is read-only, so a successful write used the caller's token. */
async function serveWithSignIn(lab: Lab, nomad: Nomad, ...args: string[]): Promise<Server> {
  const keys = { PLIMSOLL_BADGE_KEY: BADGE_KEY, PLIMSOLL_METRICS_KEY: METRICS_KEY };
  const env = {
    ...nomad.env,
    ...keys,
    NOMAD_TOKEN: await nomad.createToken(readPolicy("view")),
    PLIMSOLL_LOG: "trace",
  };
  const server = await lab.serve(env, "--viewers", "token", ...args);
  await waitUntilReady(server.url);
  return server;
}

/** Records every URL that a page requests, and every WebSocket message that it receives. */
function recordTraffic(page: Page): string[] {
  const traffic: string[] = [];
  page.on("request", (request) => traffic.push(request.url()));
  onFrame(page, ({ text }) => traffic.push(text));
  return traffic;
}

test("a link opens its page after sign-in, and a revoked or expired token is signed out", async ({
  lab,
  page,
  browserConsole,
}) => {
  const nomad = await lab.startClusterWithGap(SECURED);
  const { url, child } = await serveWithSignIn(lab, nomad);
  const token = await nomad.createTokenWithFields({ Name: "on call" }, readPolicy("view"));
  const traffic = recordTraffic(page);
  const link = `${url}/coverage/default/autoscaler?scope=all`;
  await page.goto(`data:text/html,<a href="${link}">Runbook</a>`);
  await page.getByRole("link").click();
  await expect(headline(page)).toHaveText("Sign in to see this page");
  await auditPage(page, "sign-in");
  expect(traffic.filter((text) => text.startsWith("{")).join()).not.toMatch(/autoscaler|spare|global/);

  browserConsole.allow(/401/);
  const unknown = crypto.randomUUID();
  await submitSecret(page, unknown);
  await expect(page.getByRole("alert")).toContainText("Nomad does not accept that token");
  await saveScreenshots(page, "sign-in-refused");
  await completeSignIn(page, ` ${token} `);
  await expect(headline(page)).toContainText("autoscaler 3/4");
  await expect(page).toHaveURL(link);
  await expect(page.getByRole("button", { name: "Sign out" })).toHaveAttribute("title", /^Signed in as on call/);

  // The cookie is SameSite=Strict, so it is not sent with a link from another site. The page must still load.
  await page.goto(`data:text/html,<a href="${url}/rebalance">Runbook</a>`);
  await page.getByRole("link").click();
  await page.getByRole("button", { name: "Sign in to apply" }).click();
  await expect(page.getByRole("dialog")).toContainText("with read-only access");
  await saveScreenshots(page, "sign-in-as-operator");
  await page.keyboard.press("Escape");

  const cookies = await page.context().cookies();
  expect(cookies).toMatchObject([{ httpOnly: true, sameSite: "Strict" }]);
  const readableByScripts = await page.evaluate(() => {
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

  // A sign-out or sign-in applies to every open tab.
  const tab = await page.context().newPage();
  await tab.goto(link);
  await tab.getByRole("button", { name: "Sign out" }).click();
  await expect(headline(page)).toHaveText("Sign in to see this page");
  await completeSignIn(page, token);
  await expect(headline(tab)).toContainText("autoscaler 3/4");
  await tab.close();

  await nomad.revoke(token);
  await expect(headline(page)).toHaveText("You have been signed out", { timeout: 60_000 });
  await saveScreenshots(page, "signed-out");
  expect((await page.request.get(`${url}/api/v1/coverage`)).status()).toBe(401);

  const shortLived = await nomad.createExpiringToken("20s", readPolicy("view"));
  await completeSignIn(page, shortLived);
  await expect(headline(page)).toHaveText("You have been signed out", { timeout: 60_000 });
  const everything = [readableByScripts, cookies[0].value, ...traffic, child.stdout, child.stderr].join();
  expect([token, unknown, shortLived].filter((secret) => everything.includes(secret))).toEqual([]);
  expect(child.stderr).toMatch(/audit: signed in .*on call/);
});

test("an operator applies a plan with their own token, and a user of another namespace sees no names", async ({
  lab,
  page,
  otherUser,
}) => {
  const nomad = await lab.startClusterWithGap(SECURED);
  await nomad.register(systemJob("shop:kiosk", 9000));
  const { url } = await serveWithSignIn(lab, nomad);
  const traffic = recordTraffic(otherUser);
  await otherUser.goto(`${url}/nodes/full`);
  await completeSignIn(otherUser, await nomad.createToken(ONE_NAMESPACE));
  await expect(notices(otherUser)).toContainText("Your token can read only the jobs in default.");
  await expect(otherUser.getByRole("row", { name: /other work/ })).toHaveCount(3);
  await auditPage(otherUser, "one-namespace-node");
  for (const path of [
    "/",
    "/placement?view=inside",
    "/placement?view=jobs",
    "/placement?node=full&filter=namespace%3Ddefault",
    "/coverage",
    "/jobs",
    "/what-if?drain=full",
    "/scheduler",
    "/history",
    "/history/compare",
    `/placement?view=inside&at=${Date.now()}`,
  ]) {
    await otherUser.goto(url + path);
    await expect(headline(otherUser)).toBeVisible();
  }
  await otherUser.goto(`${url}/rebalance?job=autoscaler`);
  await expect(otherUser.getByRole("rowheader", { name: /other work/ })).toBeVisible();
  await saveScreenshots(otherUser, "one-namespace-plan");

  await page.goto(`${url}/rebalance?job=autoscaler`);
  await completeSignIn(page, await nomad.createTokenWithFields({ Name: "day shift" }, readPolicy("operate")));
  await expect(notices(page)).toBeEmpty();
  await page.getByRole("button", { name: "Apply plan…" }).click();
  await page.getByRole("button", { name: "Move 1 allocation" }).click();
  await expect(headline(page)).toContainText("Done", { timeout: 90_000 });
  await expect(page.getByText(/day shift \(\w{8}\)/).first()).toBeVisible();
  expect(await nomad.healthyNodes("autoscaler")).toHaveLength(4);

  await otherUser.goto(page.url());
  await expect(headline(otherUser)).toHaveText("Done: the plan was applied");
  await expect(otherUser.getByText("The log is hidden, because it may name jobs")).toBeVisible();
  await saveScreenshots(otherUser, "one-namespace-run");
  const ids = (await nomad.allocs("cache")).map(({ ID }) => ID.slice(0, 8));
  expect(
    traffic.join().match(new RegExp(`.{0,80}(${[HIDDEN_NAMES.source, ...ids].join("|")}).{0,20}`, "g")),
  ).toBeNull();

  // A namespace that is created later is also hidden, even in a page that is already open.
  await otherUser.goto(`${url}/nodes/spare-1`);
  const rows = otherUser.getByRole("row", { name: /other work/ });
  await expect(headline(otherUser)).toBeVisible();
  const before = await rows.count();
  await nomad.deploy(service("late:shopper", 4, 16, { job: { Constraints: [{ Operand: "distinct_hosts" }] } }), 4);
  await expect(rows).toHaveCount(before + 1);
  expect(traffic.join()).not.toMatch(HIDDEN_NAMES);
});

test("a token sees no more than Nomad allows it to, and the page explains why", async ({
  lab,
  page,
  browserConsole,
}) => {
  const nomad = await lab.startClusterWithGap({ ACL: "true" });
  await nomad.register(service("report", 2, 9000));
  const { url } = await serveWithSignIn(lab, nomad);
  const tokens = {
    noPolicy: await nomad.createTokenWithFields({ Policies: ["absent"] }),
    nodeDeny: await nomad.createToken(readPolicy("operate"), 'node { policy = "deny" }'),
    jobs: await nomad.createToken(ONLY_JOBS),
    nodes: await nomad.createToken(ONLY_JOBS, 'node { policy = "read" }'),
    view: await nomad.createToken(readPolicy("view")),
  };
  const alloc = (await nomad.allocs("autoscaler"))[0];
  await nomad.api("var/plimsoll/probe", { Items: { a: "b" } });
  // Each Plimsoll route, followed by the Nomad routes that provide the same data.
  const nodeRoutes = [
    "nodes/full",
    "coverage",
    "findings",
    "timeline",
    "events",
    "changes",
    "plan",
    "what-if?drain=full",
    "fit?cpu=1",
  ];
  const sources: [string, ...string[]][] = [
    ...nodeRoutes.map((path): [string, string] => [`/api/v1/${path}`, "nodes"]),
    [`/api/v1/coverage?at=${Date.now()}`, "nodes"],
    [`/api/v1/scheduler?at=${Date.now()}`, "nodes", "operator/scheduler/configuration"],
    [`/api/v1/runs?at=${Date.now()}`, "nodes", "var/plimsoll/probe"],
    ["/heatmap.csv", "nodes"],
    ["/heatmap.svg", "nodes"],
    ["/metrics", "nodes"],
    ["/api/v1/snapshot", "nodes", "allocations?namespace=shop"],
    ["/api/v1/scheduler", "nodes", "operator/scheduler/configuration"],
    ["/api/v1/runs", "nodes", "var/plimsoll/probe"],
    [`/api/v1/allocations/${alloc.ID}`, `allocation/${alloc.ID}`],
  ];
  for (const [name, token] of Object.entries(tokens)) {
    for (const [path, ...nomadPaths] of sources) {
      const responses = await Promise.all(
        nomadPaths.map((each) => fetch(`${nomad.address}/v1/${each}`, withToken(token))),
      );
      const response = await fetch(url + path, withToken(token));
      expect(response.ok, `${path} for ${name}`).toBe(responses.every(({ ok }) => ok));
    }
  }
  expect((await fetch(`${url}/api/v1/runs/x/stop`, { method: "POST", ...withToken(tokens.nodeDeny) })).status).toBe(
    403,
  );
  expect(await (await fetch(`${url}/badge/default/autoscaler.svg`, withToken(tokens.jobs))).text()).toContain(
    "3 running",
  );

  const traffic = recordTraffic(page);
  await page.goto(`${url}/coverage/default/autoscaler`);
  await completeSignIn(page, tokens.jobs);
  await expect(headline(page)).toHaveText("autoscaler has 3 running allocations on 3 nodes");
  await expect(notices(page)).toContainText("Your token cannot read nodes.");
  await auditPage(page, "only-jobs-job");
  await panel(page, "Allocations").getByRole("link", { name: alloc.NodeName }).click();
  await expect(headline(page)).toHaveText(`Your jobs have 1 allocation on ${alloc.NodeName}`);
  await panel(page, "Allocations").getByRole("link", { name: "autoscaler" }).click();
  await expect(headline(page)).toContainText(`is running on ${alloc.NodeName}`);
  await page.getByRole("link", { name: "Plimsoll", exact: true }).click();
  await expect(panel(page, "Jobs")).toContainText("2 not placed");
  await auditPage(page, "only-jobs-overview");
  await page.goto(`${url}/placement`);
  await expect(headline(page)).toHaveText("Your token cannot read nodes");
  await auditPage(page, "only-jobs-hidden");
  expect(traffic.filter((text) => text.startsWith("{")).join()).not.toMatch(
    /"full"|shop|cache|scheduler uses|\bdc1\b|3\/4/,
  );

  for (const [token, path, refusal] of [
    [tokens.noPolicy, "/", "Your token cannot read jobs or nodes"],
    [tokens.nodes, "/scheduler", "Your token cannot read the scheduler's settings"],
  ]) {
    await page.getByRole("button", { name: "Sign out" }).click();
    await expect(headline(page)).toHaveText("Sign in to see this page");
    await page.goto(url + path);
    await completeSignIn(page, token);
    await expect(headline(page)).toHaveText(refusal);
  }

  browserConsole.allow(/400/);
  await page.goto(`${url}/coverage?regoin=eu`);
  await expect(headline(page)).toHaveText("This link is not valid");
  await saveScreenshots(page, "mistyped-link");
});

test("a sign-out revokes its cookie on every replica and after a restart, or reports that it failed", async ({
  lab,
  page,
  browserConsole,
}) => {
  const nomad = await lab.startNomad(0, { ACL: "true" });
  const viewer = await nomad.createToken(readPolicy("view"));
  const operator = await nomad.createToken(readPolicy("operate"));
  const writer = await nomad.createToken(readPolicy("view"), readPolicy("sign-out"));
  const start = async (NOMAD_TOKEN: string, ...args: string[]) => {
    const env = { ...nomad.env, NOMAD_TOKEN, PLIMSOLL_COOKIE_KEY: "a-cookie-key-for-tests" };
    const { url } = await lab.serve(env, "--viewers", "token", ...args);
    await waitUntilReady(url);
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

  const [otherViewerCookie, viewerCookie, operatorCookie] = await Promise.all([viewer, viewer, operator].map(cookieOf));
  expect(await status(reading, viewerCookie)).toBe(200);
  expect(await signOut(writing, viewerCookie)).toBe(204);
  expect(await status(writing, viewerCookie)).toBe(401);
  await expect.poll(() => status(reading, viewerCookie), { timeout: 10_000 }).toBe(401);
  // This server's token cannot write the Variable, so the operator's token is used.
  expect(await signOut(reading, operatorCookie)).toBe(204);
  await expect.poll(() => status(writing, operatorCookie), { timeout: 10_000 }).toBe(401);
  const restarted = await start(viewer);
  expect(
    await Promise.all([otherViewerCookie, viewerCookie, operatorCookie].map((it) => status(restarted, it))),
  ).toEqual([200, 401, 401]);
  const stored = JSON.stringify(await nomad.api("var/plimsoll/sign-outs"));
  expect([viewer, operator].filter((secret) => stored.includes(secret))).toEqual([]);
  const doctor = async (NOMAD_TOKEN: string) => (await lab.run(["doctor"], { ...nomad.env, NOMAD_TOKEN })).stdout;
  expect(await doctor(viewer)).toContain("The token may not save sign-outs");
  expect(await doctor(writer)).toContain("The token may save sign-outs");

  browserConsole.allow(/502|ERR_FAILED/);
  await page.goto(reading);
  await completeSignIn(page, viewer);
  await page.route("**/api/v1/session", (route) => route.abort());
  await page.getByRole("button", { name: "Sign out" }).click();
  await expect(page.getByRole("alert")).toContainText("you may still be signed in");
  await page.unrouteAll();
  await page.getByRole("button", { name: "Sign out" }).click();
  await expect(page.getByRole("alert")).toContainText("deploy/sign-out.policy.hcl");
  await expect(headline(page)).toHaveText("Sign in to see this page");
  await auditPage(page, "sign-out-failed");
});

const ROLES = [
  "anonymous",
  "revoked",
  "badge",
  "metrics",
  "limitedViewer",
  "viewer",
  "limitedOperator",
  "operator",
  "key",
] as const;
// Each string has one HTTP status for each of ROLES. The limited roles can read only one namespace.
const PUBLIC = "200 200 200 200 200 200 200 200 200";
const READ = "401 401 401 401 200 200 200 200 200";
const writeStatuses = (status: number, keyStatus = status) => `401 401 401 401 403 403 403 ${status} ${keyStatus}`;

/** For each route: the query string to send, and the expected status for each of ROLES. */
const EXPECTED_STATUSES: Record<string, [string, string]> = {
  "GET /api/v1/findings": ["", READ],
  "GET /api/v1/timeline": ["", READ],
  "GET /api/v1/events": ["", READ],
  "GET /api/v1/changes": ["", READ],
  "GET /api/v1/scheduler": ["?algorithm=spread", READ],
  "GET /api/v1/coverage": ["", READ],
  "GET /api/v1/coverage/{namespace}/{job}": ["", READ],
  "GET /api/v1/jobs/{namespace}/{job}": ["", READ],
  "GET /api/v1/nodes/{name}": ["", READ],
  "GET /api/v1/allocations/{id}": ["", "401 401 401 401 404 200 404 200 200"],
  "GET /api/v1/allocations/{id}/move": ["", "401 401 401 401 404 200 404 200 200"],
  "GET /api/v1/search": ["?q=c", READ],
  "GET /api/v1/fit": ["?memory=4000", READ],
  "GET /api/v1/what-if": ["?drain=full", READ],
  "GET /api/v1/evaluation": ["?job=autoscaler", READ],
  "GET /api/v1/plan": ["", READ],
  "GET /api/v1/runs": ["", READ],
  "GET /api/v1/runs/{id}": ["", READ],
  "GET /api/v1/snapshot": ["", "401 401 401 401 403 200 403 200 200"],
  "POST /api/v1/preflight": ["", writeStatuses(200)],
  "POST /api/v1/runs": ["?parallel=0", writeStatuses(400)],
  "POST /api/v1/runs/{id}/{order}": ["", writeStatuses(409)],
  // These routes need capabilities that neither the operator's token nor the server's token (used for the key) has.
  "POST /api/v1/evaluation": ["", writeStatuses(403, 502)],
  "POST /api/v1/scheduler": ["", writeStatuses(403)],
  "POST /api/v1/what-if/job": ["", READ],
  "GET /api/v1/maintenance-preview": ["?node=full", "401 401 401 401 400 200 400 200 200"],
  "POST /api/v1/maintenance-preflight": ["", writeStatuses(200)],
  "GET /api/v1/maintenance": ["", READ],
  // The request would leave services with no node. The server's token may not take the lock.
  "POST /api/v1/maintenance": ["", writeStatuses(409, 502)],
  "GET /api/v1/maintenance/{id}": ["", READ],
  "POST /api/v1/maintenance/{id}": ["", writeStatuses(409)],
  "POST /api/v1/nodes/{name}/return": ["", writeStatuses(200, 502)],
  "GET /heatmap.svg": ["?view=inside", READ],
  "GET /heatmap.csv": ["?view=jobs", READ],
  "GET /jobs.csv": ["", READ],
  "GET /badge/{namespace}/{file}": ["", "401 401 200 401 200 200 200 200 200"],
  "GET /metrics": ["", "401 401 401 200 200 200 200 200 200"],
  "GET /api/v1/session": ["", "200 401 200 200 200 200 200 200 200"],
  "POST /api/v1/session": ["", "401 401 401 401 204 204 204 204 204"],
  "DELETE /api/v1/session": ["", PUBLIC.replaceAll("200", "204")],
  // This cluster has no auth method, and no sign-in has begun.
  "POST /api/v1/session/oidc": ["", PUBLIC.replaceAll("200", "404")],
  "GET /oidc/callback": ["?state=a&code=b", PUBLIC.replaceAll("200", "303")],
  "GET /api/v1/view": ["?link=/", "200 401 200 200 200 200 200 200 200"],
  // This request is not a WebSocket upgrade. The tests above cover real sockets.
  "GET /api/v1/live": ["?link=/", "400 401 400 400 400 400 400 400 400"],
  "GET /api/v1/openapi.json": ["", PUBLIC],
  "GET /healthz": ["", PUBLIC],
  "GET /readyz": ["", PUBLIC],
};

test("every route gives every role the expected status, and matches the OpenAPI document", async ({ lab }) => {
  const nomad = await lab.startClusterWithGap(SECURED);
  const { url, child } = await serveWithSignIn(lab, nomad, "--trust-proxy", "127.0.0.1");
  const limitedOperateRules = readPolicy("operate").replace(EVERY_NAMESPACE, "");
  const [revoked, limitedViewer, viewer, limitedOperator, operator] = await Promise.all(
    [readPolicy("operate"), ONE_NAMESPACE, readPolicy("view"), limitedOperateRules, readPolicy("operate")].map(
      (rules) => nomad.createToken(rules),
    ),
  );
  await nomad.revoke(revoked);
  const secrets = ["", revoked, BADGE_KEY, METRICS_KEY, limitedViewer, viewer, limitedOperator, operator, OPERATOR_KEY];
  const read = async <T>(path: string) => (await (await fetch(`${url}/api/v1/${path}`, withToken(viewer))).json()) as T;

  // Finish one run, and leave stacked allocations for a new plan.
  const env = { ...nomad.env, NOMAD_TOKEN: operator };
  expect(await lab.run(["apply", "-", "--yes"], env, JSON.stringify(await read("plan?goal=coverage")))).toMatchObject({
    code: 0,
  });
  await lab.addNodes(nomad, { name: "drained", pool: "other" });
  expectExitCode(await lab.run(["drain", "drained", "--yes"], env), 0);
  await nomad.setEligibility("drained", "eligible");
  const maintenances = async () => (await read<{ maintenances: Maintenance[] }>("maintenance")).maintenances;
  await expect.poll(maintenances).toMatchObject([{ state: "done" }]);
  await nomad.register(systemJob("shop:kiosk", 9000));
  await expect.poll(async () => (await read<Runs>("runs")).runs[0]?.outcome).toBe("done");
  await expect.poll(async () => (await read<Plan>("plan")).moves.length).toBeGreaterThan(0);
  const everyNode = "maintenance-preview?kind=drain&where=pool%3Ddefault";
  const { request } = await read<MaintenancePreview>(everyNode);
  const bodies: Record<string, unknown> = {
    "session/oidc": { method: "company" },
    "what-if/job": { source: JSON.stringify(service("new", 9, 2000)) },
    "maintenance-preflight": request,
    maintenance: request,
    "maintenance/{id}": { command: "pause" },
    preflight: await read("plan"),
    runs: await read("plan"),
    evaluation: await read("evaluation?job=autoscaler"),
    scheduler: (await read<{ proposal: { change: object } }>("scheduler?algorithm=spread")).proposal.change,
  };
  const ids: Record<string, string> = {
    runs: (await read<Runs>("runs")).runs[0].id,
    allocations: (await nomad.allocs("cache"))[0].ID,
    maintenance: (await maintenances())[0].id,
  };
  const names = { namespace: "default", job: "autoscaler", name: "full", file: "autoscaler.svg", order: "stop" };

  const openApi = await OpenApiDocument.load(url);
  expect(openApi.routes.toSorted()).toEqual(Object.keys(EXPECTED_STATUSES).sort());
  let requests = 0;
  const statusesOf = async (route: string, query: string) => {
    const number = requests++;
    const [method, pattern] = route.split(" ");
    const values: Record<string, string> = { ...names, id: ids[pattern.split("/")[3]] };
    const path = pattern.replace(/\{(\w+)\}/g, (_, name: string) => values[name]) + query;
    const responses = [];
    for (const [index, role] of ROLES.entries()) {
      const secret = secrets[index];
      const data = pattern.endsWith("session") ? { token: secret } : bodies[pattern.replace("/api/v1/", "")];
      // Use another client address for each route, so that failed attempts do not trigger the sign-in limit.
      const headers = {
        ...withToken(secret).headers,
        "Content-Type": "application/json",
        "X-Forwarded-For": `192.0.2.${number}`,
      };
      const response = await fetch(url + path, {
        method,
        headers,
        redirect: "manual",
        body: method === "POST" ? JSON.stringify(data) : undefined,
      });
      const body = await response.text();
      responses.push(response.status);
      openApi.check(route, response.status, response.headers.get("content-type") ?? "", body);
      expect(
        secrets.filter((each) => each && body.includes(each)),
        `${route} as ${role}`,
      ).toEqual([]);
      if (pattern.endsWith("openapi.json")) continue;
      if (["limitedViewer", "limitedOperator"].includes(role))
        expect(body.replace(EXAMPLE_NAME, ""), `${route} as ${role}`).not.toMatch(HIDDEN_NAMES);
      if (["anonymous", "revoked"].includes(role)) expect(body, `${route} as ${role}`).not.toMatch(/shop|spare|\d\/4/);
    }
    return responses.join(" ");
  };
  const at = Date.now();
  const statuses: Record<string, [string, string]> = {};
  for (const [route, [query]] of Object.entries(EXPECTED_STATUSES))
    statuses[route] = [query, await statusesOf(route, query)];
  expect(statuses).toEqual(EXPECTED_STATUSES);

  await test.step("the past is open to the same roles, even once the hidden namespace has no job", async () => {
    for (const job of ["cache", "kiosk"]) await nomad.api(`job/${job}?namespace=shop&purge=true`, undefined, "DELETE");
    await expect.poll(async () => JSON.stringify(await read("events?kind=job_stopped"))).toMatch(/kiosk/);
    const pastRoutes = Object.entries(EXPECTED_STATUSES).filter(([route]) => openApi.accepts(route, "at"));
    expect(pastRoutes.length).toBeGreaterThan(20);
    for (const [route, [query, expected]] of pastRoutes)
      expect(await statusesOf(route, `${query || "?"}&at=${at}`), route).toBe(expected);

    const subjects = ["coverage/default/autoscaler", "nodes/full", `rebalance/runs/${ids.runs}`];
    const pastPages = ["", "placement", "coverage", "jobs", "history", ...subjects].map((page) => `/${page}?at=${at}`);
    for (const link of [...pastPages, "/history", "/history/compare", "/history/gaps/default/autoscaler/full"]) {
      const query = `?link=${encodeURIComponent(link)}`;
      expect(await statusesOf("GET /api/v1/view", query), link).toBe(EXPECTED_STATUSES["GET /api/v1/view"][1]);
      const shown = JSON.stringify(await read(`view${query}`));
      if (!link.startsWith("/placement")) expect(shown, `${link} has something to hide`).toMatch(HIDDEN_NAMES);
    }
  });
  expect(await (await fetch(`${url}/badge/default/autoscaler.svg?key=${BADGE_KEY}`)).text()).toContain("/4");
  expect(secrets.filter((secret) => secret && child.stderr.includes(secret))).toEqual([]);
  expect(child.stderr).toMatch(/audit: credential refused peer=192\.0\.2\.0 /);
  expect(await nomad.ineligibleNodes()).toEqual([]);
});

test("if the operator's token is revoked while nodes are fenced, the server's token lifts the fence", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startClusterWithGap({ ACL: "true" });
  const token = await nomad.createToken(readPolicy("operate"));
  const beforeResponse = async ({ url }: { url?: string }) => {
    if (url?.includes("/stop")) await nomad.revoke(token);
    return true;
  };
  const env = {
    NOMAD_ADDR: await startProxy(lab, nomad, { beforeResponse }),
    NOMAD_TOKEN: await nomad.createToken(readPolicy("operate")),
  };
  const { url, child } = await lab.serve(env);
  await page.goto(`${url}/rebalance?job=autoscaler`);
  await signIn(page, token);
  await page.getByRole("button", { name: "Apply plan…" }).click();
  await page.getByRole("button", { name: "Move 1 allocation" }).click();

  // The run itself must lift the fence. It must not be left for recovery after the lock expires.
  expect(await child.waitForOutput(/(write="lift".*)\n/)).toMatch(/outcome="done" by="a token \(/);
  await expect.poll(() => nomad.ineligibleNodes()).toEqual([]);
  await expect(notices(page)).toContainText("You have been signed out.", { timeout: 60_000 });
  const run = () => getJson<Run>(page.url().replace("/rebalance", "/api/v1"));
  await expect.poll(async () => (await run()).summary.outcome, { timeout: 90_000 }).not.toBeNull();
});

test("with ACLs off, no token can sign in, and --viewers token refuses to start", async ({ lab, page }) => {
  const nomad = await lab.startNomad();
  const { url } = await lab.serve(nomad.env);
  for (const token of ["", "anonymous", "acls-disabled", crypto.randomUUID(), "00000000-0000-0000-0000-000000000000"]) {
    const response = await page.request.post(`${url}/api/v1/session`, { data: { token } });
    expect(response.status(), token).toBe(401);
    expect(response.headers()["set-cookie"], token).toEqual(undefined);
  }
  expect((await fetch(`${url}/api/v1/runs/x/stop`, { method: "POST", ...withToken(crypto.randomUUID()) })).status).toBe(
    401,
  );
  await page.goto(url);
  await page.getByRole("button", { name: "Sign in" }).click();
  await expect(page.getByLabel("Operator key", { exact: true })).toBeFocused();

  const refusal = { code: 2, stderr: expect.stringContaining("needs a Nomad with ACLs on") as unknown };
  const start = (...args: string[]) => lab.run(["--viewers", "token", "--listen", "127.0.0.1:0", ...args], nomad.env);
  expect(await start()).toMatchObject(refusal);
  expect(await start("--demo")).toMatchObject(refusal);

  // If Nomad starts later, Plimsoll lets nobody in until then, and exits when it learns that ACLs are off.
  await nomad.cluster("stop-server");
  const early = await lab.serve(nomad.env, "--viewers", "token");
  expect((await fetch(`${early.url}/api/v1/coverage`, withToken(crypto.randomUUID()))).status).toBe(503);
  await nomad.cluster("start-server");
  expect(await early.child.exited).toMatchObject(refusal);
});
