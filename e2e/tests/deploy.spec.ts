// Tests Plimsoll as a shared service: behind nginx, with its own TLS, and as the Nomad job in `deploy`.

import { once } from "node:events";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { connect as connectHttp2 } from "node:http2";
import { join } from "node:path";
import { connect } from "node:tls";
import { OPERATOR_KEY, PLIMSOLL, expect, expectExitCode, test } from "../support/fixtures.ts";
import { startNginx } from "../support/nginx.ts";
import { readPolicy, service, systemJob } from "../support/nomad.ts";
import { completeSignIn, headline, signIn } from "../support/pages.ts";
import { Child, ROOT, freePorts } from "../support/process.ts";

test("behind nginx every link stays under the base path, and pages are live", async ({ lab, page }) => {
  const nomad = await lab.startClusterWithGap();
  const port = await freePorts(2);
  const site = `http://localhost:${port}/plimsoll`;
  expect((await lab.run(["--listen", "127.0.0.1:0", "--public-url", site], nomad.env)).stderr).toContain(
    "pass --viewers",
  );
  const { url } = await lab.serve(
    nomad.env,
    "--public-url",
    `${site}/`,
    "--viewers",
    "anyone",
    "--trust-proxy",
    "127.0.0.1",
  );
  const upstream = new URL(url).host;
  await startNginx(lab, port, upstream);

  const alloc = (await nomad.allocs("cache"))[0].ID;
  const pages = [
    "",
    "/placement?table=1",
    "/coverage",
    "/coverage/default/autoscaler",
    "/jobs/shop/cache",
    "/nodes/full",
  ];
  for (const path of [
    ...pages,
    `/allocations/${alloc}`,
    "/what-if?drain=full",
    "/scheduler?algorithm=spread",
    "/rebalance?job=autoscaler",
  ]) {
    await page.goto(site + path);
    await expect(headline(page)).not.toHaveText("There is no such page");
    await expect(page.getByRole("status").first()).toHaveText("live");
    const links = await page.locator("a[href]").evaluateAll((all: HTMLAnchorElement[]) => all.map((link) => link.href));
    expect(
      links.filter((link) => !link.startsWith(`${site}/`) && !link.startsWith(nomad.address)),
      path,
    ).toEqual([]);
  }
  await signIn(page);
  expect(await page.context().cookies()).toMatchObject([{ path: "/plimsoll/" }]);
  await page.getByRole("button", { name: "Apply plan…" }).click();
  await page.getByRole("button", { name: "Move 1 allocation" }).click();
  await expect(headline(page)).toContainText("Done", { timeout: 90_000 });
  await expect(page).toHaveURL(new RegExp(`^${site}/rebalance/runs/`));
  await page.keyboard.press("/");
  await page.keyboard.type("spare-2");
  await page
    .getByRole("option", { name: /spare-2/ })
    .first()
    .click();
  await page.goBack();
  await expect(headline(page)).toContainText("Done");

  // Use a proxy that strips the base path, and forwards the original Host header.
  await startNginx(lab, port + 1, upstream, (text) =>
    text.replace(":4680;", ":4680/; proxy_set_header Host $http_host;"),
  );
  await page.goto(`http://127.0.0.1:${port + 1}/plimsoll/coverage`);
  await nomad.deploy(systemJob("later", 16), 4);
  await expect(page.getByRole("link", { name: "later" }).first()).toBeVisible();
  await expect(page.getByRole("status")).toHaveText("live");
});

test("with its own TLS the cookie is Secure, and a renewed certificate is picked up", async ({
  lab,
  browser,
  browserConsole,
}) => {
  const createCertificate = async (name: string) => {
    const script = `mkdir ${name} && cd ${name} && nomad tls ca create && nomad tls cert create -server`;
    expectExitCode(await new Child("bash", ["-c", `cd "$0" && ${script}`, lab.dir]).exited, 0);
    const file = (stem: string) => join(lab.dir, name, `${stem}.pem`);
    return {
      ca: readFileSync(file("nomad-agent-ca")),
      cert: file("global-server-nomad"),
      key: file("global-server-nomad-key"),
    };
  };
  const first = await createCertificate("first");
  const second = await createCertificate("second");
  const mismatched = await lab.run(["--demo", "--tls-cert", first.cert, "--tls-key", second.key]);
  expect(mismatched.code, mismatched.stderr).toBe(2);
  expect(mismatched.stderr).toContain("a PEM certificate and its key");
  const { url, child } = await lab.serve({}, "--demo", "--tls-cert", first.cert, "--tls-key", first.key);

  const context = await browser.newContext({ ignoreHTTPSErrors: true });
  browserConsole.watch(context);
  const page = await context.newPage();
  const socket = page.waitForEvent("websocket").then((it) => it.waitForEvent("framereceived").then(() => it.url()));
  await page.goto(url);
  expect(await socket).toMatch(/^wss:/);
  await signIn(page);
  expect(await context.cookies()).toMatchObject([{ secure: true, httpOnly: true }]);
  await context.close();

  const isSignedBy = async (ca: Buffer) => {
    const connection = connect({ host: "127.0.0.1", port: Number(new URL(url).port), ca, rejectUnauthorized: false });
    await once(connection, "secureConnect");
    connection.destroy();
    return connection.authorized;
  };
  copyFileSync(second.cert, first.cert);
  await child.waitForOutput(/keeping the certificate/);
  expect(await isSignedBy(first.ca)).toBe(true);
  copyFileSync(second.key, first.key);
  await expect.poll(() => isSignedBy(second.ca)).toBe(true);
});

test("a page over --max-streams polls, and a shutdown closes sockets cleanly and logs JSON", async ({
  lab,
  page,
  otherUser,
  browserConsole,
}) => {
  const env = { PLIMSOLL_LISTEN: "127.0.0.1:0", PLIMSOLL_OPERATOR_KEY: OPERATOR_KEY, PLIMSOLL_LOG_FORMAT: "json" };
  const child = lab.start(["--demo", "--max-streams", "1"], env);
  const url = await child.waitForOutput(/"url":"(\S+?)\/"/);
  // Three errors are expected: /healthz has no icon, one socket is refused, and then the server stops.
  browserConsole.allow(
    /status of 404|response code: 429|ERR_CONNECTION_REFUSED|ERR_CONNECTION_RESET|ERR_EMPTY_RESPONSE/,
  );
  await page.goto(`${url}/healthz`);
  const closing = await page.evaluateHandle(async () => {
    const socket = new WebSocket(`ws://${location.host}/api/v1/live?link=/`);
    await new Promise((opened) => (socket.onopen = opened));
    return { code: new Promise((closed) => (socket.onclose = ({ code }) => closed(code))) };
  });
  await otherUser.goto(`${url}/placement`);
  await expect(headline(otherUser)).toContainText("nodes");
  expect(browserConsole.errors.join()).toContain("429");

  const idleConnection = connectHttp2(url);
  idleConnection.request({ ":path": "/healthz" }).resume();
  await once(idleConnection, "goaway");
  idleConnection.destroy();

  const { code, stderr } = await child.stop();
  expect(code).toBe(0);
  expect(await closing.evaluate((it) => it.code)).toBe(1001);
  const lines = stderr.trimEnd().split("\n");
  expect(lines.map((line) => JSON.parse(line) as unknown)).toMatchObject([
    { message: "listening" },
    { message: "shutting down" },
  ]);
});

test("the Nomad job runs two replicas with their workload identity, and a sign-in is valid on both", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startNomad(2, { ACL: "true", TLS: "true" });
  await nomad.runCli(
    "acl",
    "policy",
    "apply",
    "-namespace=default",
    "-job=plimsoll",
    "plimsoll",
    join(ROOT, "deploy/operate.policy.hcl"),
  );
  writeFileSync(join(lab.dir, "key"), `a "quoted" key, ${crypto.randomUUID()}`);
  await nomad.runCli("var", "put", "nomad/jobs/plimsoll", `PLIMSOLL_COOKIE_KEY=@${join(lab.dir, "key")}`);
  const variables = ["driver=raw_exec", `plimsoll=${PLIMSOLL}`, "public_url=http://ops.example/plimsoll"];
  const job = join(ROOT, "deploy/plimsoll.nomad.hcl");
  // The command returns when the deployment has succeeded, which requires both checks of both replicas to pass.
  await nomad.runCli("job", "run", ...variables.flatMap((variable) => ["-var", variable]), job);
  await nomad.deploy(service("shop:cache", 1, 64), 1);

  const replicas = await nomad.api<{ Address: string; Port: number; NodeID: string }[]>("service/plimsoll");
  expect(new Set(replicas.map(({ NodeID }) => NodeID)).size).toBe(2);
  const [one, other] = replicas.map(({ Address, Port }) => `http://${Address}:${Port}/plimsoll/jobs/shop/cache`);
  await page.goto(one);
  await completeSignIn(page, await nomad.createToken(readPolicy("view")));
  await page.goto(other);
  await expect(headline(page)).toContainText("shop/cache");
  await expect(page.getByRole("status")).toHaveText("live");
  await expect(page.getByRole("complementary", { name: "Notices" })).toBeEmpty();

  await test.step("each replica keeps its history through an update, and its disk holds back no move", async () => {
    await page.goto("about:blank");
    const at = Date.now();
    const before = (await nomad.allocs("plimsoll")).map(({ ID }) => ID);
    const updated = [...variables, "trust_proxy=127.0.0.1"];
    await nomad.runCli("job", "run", ...updated.flatMap((variable) => ["-var", variable]), job);
    const headers = { Authorization: `Bearer ${nomad.token}` };
    const services = () => nomad.api<{ Address: string; Port: number; AllocID: string }[]>("service/plimsoll");
    await expect
      .poll(async () => (await services()).map(({ AllocID }) => before.includes(AllocID)))
      .toEqual([false, false]);
    for (const { Address, Port } of await services()) {
      const read = async (path: string) =>
        (await fetch(`http://${Address}:${Port}/plimsoll/api/v1/${path}`, { headers })).text();
      expect(await read(`events?at=${at}`)).toContain("shop/cache v0 was submitted.");
      const [{ ID }] = await nomad.allocs("cache");
      expect(await read(`allocations/${ID}/move`)).not.toContain("sticky");
    }
  });
});
