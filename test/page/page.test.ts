import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { createHttpHandler } from "../../src/http.js";
import { routesOf } from "../http/support.js";
import { Network, NODES, Node } from "../node/duties/devnet.js";
import { smallChain, withWrongStateRoot } from "../support/chains.js";
import { cli } from "../support/cli.js";
import { projectRoot, scratchFolder } from "../support/files.js";
import { listen } from "../support/http.js";
import { writeModule } from "../support/modules.js";
import { a1, a2, a3, child, single, startNode, vote } from "../support/test-node.js";
import { needsChromium, shown, useBrowser } from "./support.js";

const openPage = useBrowser();
const long = { tags: "long" };

describe("the page", needsChromium, () => {
  test("the command, the route and the page each name the silent validators of a stalled devnet", async () => {
    const network = new Network(() => 0.5);
    for (let index = 0; index < NODES; index++)
      network.nodes.push(new Node(network, index, scratchFolder()));
    for (const node of network.nodes) await node.start();
    onTestFinished(async () => void (await Promise.all(network.nodes.map((node) => node.stop()))));
    while (network.interval < 5 * 8 + 4) await network.step();
    for (const index of [1, 2]) await network.nodes[index]!.stop();
    while (network.interval < 5 * 24 + 4) await network.step();

    const { db, datadir } = network.nodes[0]!;
    const file = join(scratchFolder(), "validators.yaml");
    const nodes = { ream_0: [0, 4], zeam_0: [1, 5], gean_0: [2, 6], lantern_0: [3, 7] };
    writeFileSync(file, JSON.stringify(nodes));
    const causes = "Silent since slot 8: zeam_0 (validators 1, 5), gean_0 (validators 2, 6).";

    const { stdout } = await cli("validators", "--datadir", datadir, "--validators", file);
    expect(stdout).toContain(causes);
    expect(stdout).toMatch(/\nzeam_0 +1 +silent +8 .*\nzeam_0 +5 +silent +8 .* \.\+{7}\.{16}\n/);
    const { url, json } = await routesOf(db!, { nodes });
    const report = await json("validators");
    expect(report.diagnosis).toContain(causes);
    expect(
      report.validators.map(({ lastVoteSlot, missed }: any) => [lastVoteSlot, missed]).slice(0, 4),
    ).toEqual([
      [24, 0],
      // A new node signs nothing in slot 1, so validator 1 missed that too.
      [8, 3],
      [8, 2],
      [24, 0],
    ]);

    const page = await openPage(`${url}/lean/v0/fork_choice/ui`);
    expect(page.url()).toBe(`${url}/`);
    await shown(() => page.getByRole("region", { name: "Finality" }).innerText()).toContain(causes);
    const silent = page.getByRole("row").filter({ hasText: "silent" });
    expect(await silent.getByRole("rowheader").allInnerTexts()).toEqual([
      "zeam_0 #1 silent",
      "zeam_0 #5 silent",
      "gean_0 #2 silent",
      "gean_0 #6 silent",
    ]);
    expect((await silent.first().getByRole("cell").allInnerTexts()).join("")).toBe(
      `·${"●".repeat(7)}${"·".repeat(16)}`,
    );
    await page.getByText("21-22 missed by zeam_0 (validator 5), gean_0 (validator 6)").waitFor();
  });

  test(
    "it follows the chain, shows a block's votes by keyboard, and recovers from an outage",
    long,
    async () => {
      const { db, add } = await startNode(6, {});
      await add(a1, a2);
      const [handler, node] = [createHttpHandler(db), { isUp: true, streams: 0 }];
      const page = await openPage(
        await listen((request, response) => {
          if (request.url!.startsWith("/lean/v0/events")) node.streams++;
          return node.isUp ? handler(request, response) : request.socket.destroy();
        }),
      );
      const blocks = () => page.getByRole("button").allInnerTexts();
      await shown(blocks).toHaveLength(3);
      await page.getByRole("button").first().focus();
      await page.keyboard.press("Enter");
      await page.getByText("0-3 (4 in all)").waitFor();

      const side = child(a2, 4);
      await add(a3, side, child(a3, 5, vote([0, 1, 2], a3)));
      await db.submitAttestation(single(vote([5], side, { slot: 5 })));
      await shown(async () => (await blocks())[1]).toMatch(
        /^4\s+0x\w{8}\s+by validator 4\s+side branch on 2\s+weight 0/,
      );
      await page
        .getByRole("row", { name: /^5 other branch/ })
        .getByText("✕")
        .waitFor();
      expect(await page.locator(":focus").innerText()).toContain(a2.root.slice(0, 10));
      await shown(async () => node.streams).toBeGreaterThan(0);

      node.isUp = false;
      await shown(() => page.getByRole("alert").innerText()).toContain("The node is unreachable.");
      node.isUp = true;
      await page.getByRole("alert").waitFor({ state: "detached" });
    },
  );

  test(
    "text from peers and files stays text, and fits a phone in light and dark",
    long,
    async () => {
      const markup = `<img src=x onerror="throw 1">${"w".repeat(35)}`;
      const { db, add } = await startNode(9, { datadir: scratchFolder() });
      await add(a1, a2, a3);
      await db.submitAttestation(single(vote([0], a3, { slot: 9 })));
      await db.receiveGossip("block", withWrongStateRoot(a1).ssz, {
        source: "peer",
        client: markup,
      });
      await db.modules.load(
        writeModule(scratchFolder(), "counter", "export function onEvent() {}"),
      );
      const peer = {
        id: "id",
        address: null,
        direction: null,
        client: markup,
        listed: true,
        head: null,
        finalized: null,
        score: 0,
        lastFault: markup,
      };
      const network = {
        peerId: "id",
        syncStatus: () => "idle" as const,
        metrics: async () => "",
        peers: () => [peer],
      };
      const { url } = await routesOf(db, { network, nodes: { [markup]: [1] } });
      const backgrounds = new Set();
      for (const colorScheme of ["light", "dark"] as const) {
        const page = await openPage(url, { colorScheme, viewport: { width: 320, height: 640 } });
        for (const name of ["Finality", "Votes by slot", "Fork tree", "Peers", "Rejected blocks"])
          await shown(() => page.getByRole("region", { name }).innerText()).toContain(markup);
        await page.getByRole("region", { name: "Modules" }).getByText("counter").waitFor();
        expect(await page.locator("img").count()).toBe(0);
        expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(320);
        backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"));
      }
      expect(backgrounds.size).toBe(2);
    },
  );

  test("a full registry stays small, and ten tabs of one browser all stay live", long, async () => {
    const chain = smallChain({ slots: 60, validators: 4096, stalls: [{ from: 40, to: 60 }] });
    const db = await smallChain({ slots: 1, validators: 4096 }).engine({ clock: Date.now });
    await db.importResponse(chain.response(0, 59));
    const { url } = await routesOf(db);
    const first = await openPage(url);
    await shown(() => first.getByRole("rowheader").count()).toBe(64);
    expect(await first.getByRole("rowheader").last().innerText()).toBe("4032-4095 64/64 silent");
    const tabs = [first];
    while (tabs.length < 10) {
      tabs.push(await first.context().newPage());
      await tabs.at(-1)!.goto(url);
    }
    await db.importResponse(chain.response(60));
    for (const tab of tabs) await tab.getByRole("button", { name: /^60 / }).waitFor();
  });

  test("the demo's validators can be taken offline and brought back", long, async () => {
    const demo = spawn(process.execPath, [
      join(projectRoot, "build/examples/devnet/main.js"),
      "--keep",
    ]);
    const exited = once(demo, "exit");
    onTestFinished(async () => void (demo.kill() && (await exited)));
    let output = "";
    demo.stdout.on("data", (text) => {
      output += text;
    });
    await shown(async () => output).toMatch(/The page is at \S+\n/);
    demo.stdin.write("off 1, 4 5\n");
    const page = await openPage(/The page is at (\S+)/.exec(output)![1]!);
    await shown(async () => output).toMatch(
      /finality has stalled.*; silent.*: beta \(validators 1, 4\), gamma \(validator 5\)/,
    );
    const silent = page.getByText(/^Silent.*: beta \(validators 1, 4\), gamma \(validator 5\)\./);
    await silent.waitFor();
    demo.stdin.write("on\n");
    await silent.waitFor({ state: "detached" });
    demo.kill("SIGINT");
    expect((await exited)[0]).toBe(0);
    expect(existsSync(/cd (\S+)/.exec(output)![1]!)).toBe(false);
  });
});
