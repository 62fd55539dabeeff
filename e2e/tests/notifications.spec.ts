// Tests notifications with a real Nomad, and real HTTP. The Rust tests of the notifier cover their timing and wording.

import { join } from "node:path";
import { type Server, expect, expectExitCode, test, waitUntilReady } from "../support/fixtures.ts";
import { onNode, readPolicy, service, systemJob } from "../support/nomad.ts";
import { auditPage, headline, notices } from "../support/pages.ts";
import { freePorts } from "../support/process.ts";
import { applyPlan, crashWhileFenced, deployStacked, makePlan, postAsOperator } from "../support/runs.ts";
import { WEBHOOK_SECRET, Webhook, expectKinds, kinds, linkOf } from "../support/webhook.ts";

const metrics = async ({ url }: Server) => (await fetch(`${url}/metrics`)).text();

test("two replicas send a gap once, a takeover repeats nothing, and the link shows that moment", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startClusterWithGap({ ACL: "true" });
  const webhook = await Webhook.start(lab);
  const NOMAD_TOKEN = await nomad.createToken(readPolicy("view"), readPolicy("notify"));
  const env = { ...nomad.env, NOMAD_TOKEN, PLIMSOLL_WEBHOOK: webhook.url, PLIMSOLL_LOG: "trace" };
  const first = await lab.serve(env, "--read-only");
  await first.child.waitForOutput(/this process sends the notifications/);
  const second = await lab.serve(env);
  const opened = await expectKinds(webhook, "gap_opened");
  expect(opened.event).toMatchObject({ namespace: "default", job: "autoscaler", node: "full", severity: "critical" });
  expect(opened.text).toContain("autoscaler was found missing from full: 156 MB short of memory.");
  await page.goto(linkOf(opened));
  await expect(headline(page)).toContainText("3/4");
  await expect(notices(page)).toContainText("This is the past");
  await page.goto("about:blank");

  await first.child.stop("SIGKILL");
  await second.child.waitForOutput(/this process sends the notifications/);
  expectExitCode(await applyPlan(lab, nomad, await makePlan(lab, nomad), "--webhook", webhook.url), 0);
  const closed = await expectKinds(webhook, "gap_opened", "run_ended", "gap_closed");
  expect(closed.text).toMatch(/^Resolved: autoscaler is running on full, after .* moved shop\/cache off the node\./);
  expect(await metrics(second)).toContain('plimsoll_notifications_sent_total{region="global",webhook="1"} 2');

  await second.child.stop();
  const third = await lab.serve(env);
  await nomad.register(systemJob("@channel<!here>", 9000, onNode("full")));
  const hostile = await expectKinds(webhook, "gap_opened", "run_ended", "gap_closed", "gap_opened");
  expect(hostile.event.job).toBe("@channel<!here>");
  expect(hostile.text).not.toMatch(/@channel|<!/);
  await page.goto(linkOf(hostile));
  await expect(headline(page)).toContainText("@channel<!here>");

  const stored = JSON.stringify(await nomad.api("vars"));
  for (const text of [first, second, third].map(({ child }) => child.stderr).concat(stored, await metrics(third))) {
    expect(text).not.toContain(WEBHOOK_SECRET);
  }
});

test("a rack that fails is one message, and each webhook gets only what it has chosen", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "spare");
  const names = Array.from({ length: 12 }, (_, number) => `rack-${number}`);
  const rack = await lab.addNodes(nomad, ...names);
  await nomad.deploy(systemJob("agent", 64), 13);
  const jobs = names.map((name, number) => service(`${number < 2 ? "shop" : "ops"}:db-${number}`, 1, 64, onNode(name)));
  await Promise.all(jobs.map((job) => nomad.deploy(job, 1)));
  const [all, shop] = [await Webhook.start(lab), await Webhook.start(lab)];
  const args = ["--webhook", all.url, "--webhook", `${shop.url} namespace=shop`, "--retention", "0"];
  await waitUntilReady((await lab.serve(nomad.env, ...args)).url);

  await rack.stop("SIGKILL");
  const { text, event } = await expectKinds(all, "finding_appeared");
  expect(text).toMatch(
    /^Critical: rack-0, rack-1, rack-2 and 9 more went down\.\n• ops\/db-10 is down, and is waiting/,
  );
  expect(event.count).toBe(24);
  const forShop = await expectKinds(shop, "finding_appeared");
  expect(forShop.event.count).toBe(2);
  expect(JSON.stringify(forShop)).not.toContain("ops/");
});

test("two replicas report an outage of Nomad once, and its end", async ({ lab }) => {
  const nomad = await lab.startNomad();
  const webhook = await Webhook.start(lab);
  for (const role of [/this process sends/, /another process sends/]) {
    await (await lab.serve(nomad.env, "--webhook", webhook.url)).child.waitForOutput(role);
  }
  await nomad.cluster("kill-server");
  expect((await expectKinds(webhook, "nomad_unreachable")).text).toContain("Cannot connect to Nomad");
  await nomad.cluster("start-server");
  await expectKinds(webhook, "nomad_unreachable", "nomad_reachable");
});

test("a webhook that hangs or asks to wait delays no run, and is shown as failing until it accepts", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startNomad();
  const slow = { group: { Update: { MinHealthyTime: 3e9, MaxParallel: 1 } } };
  await deployStacked(lab, nomad, service("api", 3, 100, slow));
  const webhook = await Webhook.start(lab);
  webhook.failures.push(
    () => undefined,
    (response) => response.writeHead(429, { "Retry-After": "12" }).end(`no ${WEBHOOK_SECRET}`),
  );
  const server = await lab.serve(nomad.env, "--webhook", `${webhook.url} kind=run`);
  await waitUntilReady(server.url);
  const started = await postAsOperator(server.url, "runs", await makePlan(lab, nomad, "--goal", "stacking"));
  const { id } = (await started.json()) as { id: string };
  await postAsOperator(server.url, `runs/${id}/pause`);
  await expect.poll(() => webhook.attempts.length).toBe(1);
  await expect.poll(() => metrics(server)).toContain('plimsoll_runs{region="global",state="paused"} 1');
  await postAsOperator(server.url, `runs/${id}/resume`);
  await page.goto(`${server.url}/rebalance/runs/${id}`);
  await expect(headline(page)).toContainText("Done");
  expect(kinds(webhook)).toEqual([]);

  await expect(notices(page)).toContainText("The last notification to webhook 1 has failed.");
  await auditPage(page, "webhook-failing");
  expect(linkOf(await expectKinds(webhook, "run_paused", "run_ended"))).toBe(page.url());
  expect(webhook.attempts[2] - webhook.attempts[1]).toBeGreaterThanOrEqual(12_000);
  await expect(notices(page)).toBeEmpty();
  expect(await metrics(server)).toContain('plimsoll_notifications_failed_total{region="global",webhook="1"} 2');
  expect(server.child.stderr).not.toContain(WEBHOOK_SECRET);
});

test("a fence that a crash has left is sent, and so is its clean-up", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await deployStacked(lab, nomad, service("api", 2, 100));
  const webhook = await Webhook.start(lab);
  const env = { ...nomad.env, PLIMSOLL_WEBHOOK: webhook.url };
  await waitUntilReady((await lab.serve(env, "--read-only", "--data-dir", join(lab.dir, "data"))).url);
  await crashWhileFenced(lab, nomad, JSON.stringify(await makePlan(lab, nomad)));
  expect((await expectKinds(webhook, "fence_left")).text).toMatch(/^Critical: a.* still fenced .* plimsoll recover/);
  expectExitCode(await lab.run(["recover"], env), 0);
  await expectKinds(webhook, "fence_left", "run_ended", "fence_lifted");
  expect(webhook.accepted[1].text).toMatch(/^Critical: The run was interrupted/);
});

test("a drain at the command line sends its end without a server", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await deployStacked(lab, nomad, service("api", 2, 100));
  const webhook = await Webhook.start(lab);
  const notify = ["--webhook", webhook.url, "--public-url", "https://ops.example/plimsoll/"];
  expectExitCode(await lab.run(["drain", "a", "--yes", ...notify], nomad.env), 0);
  expect(kinds(webhook)).toEqual(["maintenance_ended"]);
  expect(webhook.accepted[0].text).toMatch(/^Info: Drained a\..*\n<https:\/\/ops.example\/plimsoll\/maintenance\//);
});

test("with a webhook, another region is watched before anybody has opened it", async ({ lab }) => {
  const home = await lab.startNomad();
  const other = await lab.startNomad(0, { REGION: "eu", JOIN: home.dir });
  await lab.addNodes(other, "small");
  await other.register(systemJob("too-large", 9000));
  await expect.poll(() => home.api("regions")).toEqual(["eu", "global"]);
  const webhook = await Webhook.start(lab);
  await lab.serve(home.env, "--webhook", webhook.url);
  const message = await expectKinds(webhook, "gap_opened");
  expect(message.text).toMatch(/^Critical in eu: too-large .*region=eu/s);
});

test("doctor sends a test only when asked, follows no redirect, and never shows a URL", async ({ lab }) => {
  const nomad = await lab.startNomad();
  const [good, moved] = [await Webhook.start(lab), await Webhook.start(lab)];
  moved.failures.push((response) => response.writeHead(307, { Location: good.url }).end());
  const dead = `http://user:${WEBHOOK_SECRET}@127.0.0.1:${await freePorts(1)}/${WEBHOOK_SECRET}`;
  const env = { ...nomad.env, PLIMSOLL_WEBHOOK: [good.url, moved.url, dead].join(","), PLIMSOLL_LOG: "trace" };
  expectExitCode(await lab.run(["doctor"], env), 0);
  expect(good.attempts).toEqual([]);

  const tested = await lab.run(["doctor", "--send-test"], env);
  expectExitCode(tested, 1);
  expect(tested.stdout).toMatch(/^ok .*Webhook 1 .*\nFAILED .*Webhook 2 .*307.*\nFAILED .*Webhook 3 .*refused/m);
  expect(kinds(good)).toEqual(["test"]);
  const elsewhere = await lab.run(["doctor", "--webhook", `${good.url} namespace=default,shpo`], nomad.env);
  expect(elsewhere.stdout.match(/^WARNING +webhook .*namespace \w+/gm)).toEqual([expect.stringMatching(/shpo$/)]);
  const mistyped = await lab.run(["--webhook", `hooks.example/${WEBHOOK_SECRET}`, "--listen", "127.0.0.1:0"]);
  expectExitCode(mistyped, 2);
  expect(JSON.stringify([tested, mistyped])).not.toContain(WEBHOOK_SECRET);
});
