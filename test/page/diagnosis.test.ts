import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { describe, expect, test } from "vitest";
import { scriptedNetwork } from "../diagnostics/scripted-network.js";
import { routesOf } from "../http/support.js";
import { clockAt, smallChain, withWrongStateRoot } from "../support/chains.js";
import { scratchFolder } from "../support/files.js";
import { writeModule } from "../support/modules.js";
import { a1, child, g, startNode } from "../support/test-node.js";
import { needsChromium, shown, unreliableRoutes, useBrowser } from "./support.js";

const openPage = useBrowser();
const region = (page: Page, name: string) => page.getByRole("region", { name });
const statusOf = (page: Page) => () => page.getByRole("status").innerText();
const opacityOf = (page: Page, selector: string) =>
  page.evaluate(`getComputedStyle(document.querySelector("${selector}")).opacity`).then(Number);

describe("the page's diagnosis", { ...needsChromium, tags: "long" }, () => {
  test("a stall that ended a thousand slots ago is found, and its address shows that time", async () => {
    const db = await smallChain({
      slots: 1200,
      validators: 6,
      stalls: [{ from: 100, to: 160 }],
    }).engine();
    const { url } = await routesOf(db, { nodes: { beta: [3], gamma: [4, 5] } });
    const page = await openPage(url);
    await shown(() => region(page, "Incidents").innerText()).toContain(
      "Absent: beta (validator 3), gamma (validators 4, 5).",
    );
    expect(await region(page, "Votes by slot").innerText()).not.toContain("silent");
    await page.getByRole("link", { name: /^stall, slots 98-/ }).click();
    await page.waitForURL(`${url}/?at=121`);

    const colleague = await openPage(page.url());
    await shown(statusOf(colleague)).toBe("As of slot 121");
    expect(
      await colleague.getByRole("rowheader").filter({ hasText: "silent" }).allInnerTexts(),
    ).toEqual(["beta #3 silent", "gamma #4 silent", "gamma #5 silent"]);
    expect(await colleague.getByRole("button").first().innerText()).toMatch(/^121\s.*head/s);
    expect(await region(colleague, "Finality").innerText()).toContain("rests on blocks alone");
    await colleague.getByRole("link", { name: "Back to the present" }).click();
    await shown(statusOf(colleague)).toBe("Live");

    await colleague.goto(`${url}/?at=9999`);
    await shown(() => colleague.getByRole("alert").innerText()).toMatch(/still to come[^.]*\.\s*$/);
  });

  test("later reorgs do not fold a stall away", async () => {
    const stalls = [{ from: 20, to: 50 }];
    const db = await smallChain({ slots: 300, validators: 6, forkRate: 0.1, stalls }).engine();
    const page = await openPage((await routesOf(db)).url);
    await shown(() => region(page, "Incidents").innerText()).toMatch(
      /stall, slots.*Absent: validators 3, 4, 5.*\d+ more/s,
    );
  });

  test("each of 48 silent nodes among 128 is found by name", async () => {
    const db = await smallChain({
      slots: 60,
      validators: 512,
      stalls: [{ from: 20, to: 60 }],
    }).engine();
    // The generator silences the upper half.
    const dealt = (count: number, first: number, prefix: string) =>
      Array.from({ length: count }, (_, node) => [
        `${prefix}_${node}`,
        [...Array(256).keys()].filter((it) => it % count === node).map((it) => first + it),
      ]);
    const nodes = Object.fromEntries([...dealt(80, 0, "up"), ...dealt(48, 256, "down")]);
    const page = await openPage((await routesOf(db, { nodes })).url);
    await shown(() => page.getByRole("rowheader").count()).toBe(128);
    const names = Object.keys(nodes).slice(80);
    const labels = await page.getByRole("rowheader").allInnerTexts();
    expect(labels.slice(0, 48).map((label) => /^(\w+) \d\/\d silent$/.exec(label)?.[1])).toEqual(
      names,
    );
    expect(await region(page, "Finality").innerText()).not.toContain("down_47");
    await page.getByText("All 48 nodes").click();
    for (const name of names)
      expect(await region(page, "Finality").innerText()).toContain(`${name} (`);
  });

  test("it leads with the node's problem, marks its downtime, and moves nothing on a phone", async () => {
    const net = await scriptedNetwork();
    await net.runTo(40);
    const page = await openPage((await routesOf(net.db)).url, {
      viewport: { width: 360, height: 640 },
    });
    const diagnosis = () => page.locator(".diagnosis").innerText();
    const gridTop = async () => (await region(page, "Votes by slot").boundingBox())!.y;
    await shown(diagnosis).toMatch(/^Finality is current/);
    const top = await gridTop();

    await net.runTo(60, { groups: [], proposes: false });
    await shown(diagnosis).toContain("All validators are silent");
    expect(await page.getByRole("rowheader").filter({ hasText: "silent" }).count()).toBe(6);
    expect(await page.getByRole("row", { name: /^0 / }).locator(".none").count()).toBe(19);
    expect([await gridTop(), await page.title()]).toEqual([top, "Stalled – verity-db"]);

    const problem = {
      code: "NO_PEERS",
      message: `no peer reachable: ${"far away ".repeat(40)}`,
    } as const;
    await net.runTo(70, { network: { syncStatus: "idle", problem } });
    await shown(diagnosis).toMatch(
      /^This node has a problem: no peer reachable.*Check the bootnodes/s,
    );
    expect(await region(page, "Votes by slot").innerText()).not.toContain("silent");
    // The last peer may have died four slots before that was noticed.
    expect(await page.getByRole("row", { name: /^0 / }).locator(".unheard").count()).toBe(13);
    expect([await gridTop(), await page.title()]).toEqual([top, "Node problem – verity-db"]);
  });

  test("a hidden tab still warns in its title", async () => {
    const net = await scriptedNetwork();
    await net.runTo(10);
    const page = await openPage((await routesOf(net.db)).url);
    // Headless Chromium hides no tab by itself.
    await page.addInitScript(
      `Object.defineProperty(document, "hidden", { value: true }); requestAnimationFrame = () => 0`,
    );
    await page.reload();
    await shown(statusOf(page)).toBe("Live");
    await net.runTo(30, { groups: [{ voters: [0] }] });
    await shown(() => page.title()).toBe("Stalled – verity-db");
  });

  test("old data is dimmed, and never stands under Live", async () => {
    const chain = smallChain({ slots: 20 });
    let slot = 20;
    const { url, faults } = await unreliableRoutes(
      await chain.engine({ clock: () => clockAt(chain.genesis, slot)() }),
    );
    const page = await openPage(url);
    await shown(statusOf(page)).toBe("Live");
    expect(await opacityOf(page, "main")).toBe(1);
    faults.holds = /page\/data/;
    await shown(statusOf(page)).toBe("Waiting for the node…");
    expect(await opacityOf(page, "main")).toBeLessThan(1);
    slot = 500;
    faults.holds = undefined;
    await shown(statusOf(page)).toBe("Nothing new since slot 20");
    expect(await opacityOf(page, ".tree")).toBeLessThan(1);
  });

  test("modules that failed, peers and rejected blocks say what an operator needs", async () => {
    const [datadir, folder] = [scratchFolder(), scratchFolder()];
    const { db, add } = await startNode(20, { datadir });
    await add(a1);
    for (let slot = 2; slot <= 9; slot++)
      await db.receiveGossip("block", withWrongStateRoot(child(g, slot)).ssz, {
        source: "p",
        client: "אלף",
      });
    const [{ id }] = (await db.listRejectedBlocks()) as any;
    writeFileSync(join(datadir, "rejected", `${id}.json`), "{");
    await db.modules.setManifests([
      writeModule(folder, "fine", "export function onEvent() {}"),
      writeModule(
        folder,
        "thrower",
        'export function onEvent() { throw new Error("no `price`"); }',
        "max_failures = 1",
      ),
      writeModule(folder, "mistyped", "", "colour = 1"),
    ]);
    await db.modules.caughtUp("thrower").catch(() => {});
    const peer = {
      id: "id",
      address: "/ip4/127.0.0.1/udp/9000/quic-v1",
      direction: null,
      client: "אלף",
      listed: true,
      head: null,
      finalized: null,
      score: 0,
      lastFault: null,
    };
    const network = {
      peerId: "id",
      syncStatus: () => "idle" as const,
      metrics: async () => "",
      peers: () => [peer],
    };
    const page = await openPage((await routesOf(db, { network, nodes: { אלף: [1] } })).url);

    const failed = region(page, "Modules").locator("tr.bad");
    await shown(() => failed.allInnerTexts()).toEqual([
      expect.stringMatching(
        /mistyped\.toml\s+could not load.*…\/mistyped\.toml: unknown key "colour"/s,
      ),
      expect.stringMatching(/thrower\s+parked.*no price$/s),
    ]);
    expect(await page.getByRole("banner").innerText()).toContain("2 modules failed");
    expect(await region(page, "Peers").innerText()).toContain(peer.address);
    const rejected = region(page, "Rejected blocks");
    expect(await rejected.innerText()).toContain("download it and run verity-db transition");
    expect(await rejected.getByRole("link", { name: /^Download/ }).count()).toBe(5);
    await rejected.getByText("3 more").click();
    expect(await rejected.innerText()).toContain("is damaged");
    const text = await page.locator("body").innerText();
    for (const unwanted of ["`", "1970", folder]) expect(text).not.toContain(unwanted);

    // Unless the name is isolated, the index after it is drawn on its left.
    const [name, index] = await page.getByRole("rowheader", { name: /אלף/ }).evaluate((cell) =>
      ["א", "1"].map((character) => {
        const range = cell.ownerDocument.createRange();
        const at = cell.firstChild.textContent.indexOf(character);
        range.setStart(cell.firstChild, at);
        range.setEnd(cell.firstChild, at + 1);
        return range.getBoundingClientRect().left;
      }),
    );
    expect(index).toBeGreaterThan(name);
  });
});
