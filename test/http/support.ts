import { createHttpHandler, type HttpOptions } from "../../src/http.js";
import type { Database } from "../../src/index.js";
import { listen } from "../support/http.js";

export const asJson = { headers: { accept: "application/json" } };

/** The routes of `db`, for as long as the running test. */
export async function routesOf(db: Database, options?: HttpOptions) {
  const url = await listen(createHttpHandler(db, options));
  const get = (path: string, init?: RequestInit) => fetch(`${url}/lean/v0/${path}`, init);
  const json = async (path: string): Promise<any> => (await get(path, asJson)).json();
  const metrics = async () => (await fetch(`${url}/metrics`)).text();
  return { db, url, get, json, metrics };
}
