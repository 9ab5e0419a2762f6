import { createRequire } from "node:module";
import type * as Client from "prom-client";

// The package's index also loads OpenTelemetry and the process collectors: 70 files, at every start.
const require = createRequire(import.meta.url);

export const Counter: typeof Client.Counter = require("prom-client/lib/counter");
export const Gauge: typeof Client.Gauge = require("prom-client/lib/gauge");
export const Histogram: typeof Client.Histogram = require("prom-client/lib/histogram");
export const Registry: typeof Client.Registry = require("prom-client/lib/registry");
export const { exponentialBuckets }: typeof Client = require("prom-client/lib/bucketGenerators");

export type Counter = Client.Counter;
export type Histogram = Client.Histogram;
