// What html_format.cc puts into the page. Numbers that name something index its list.

/** A fraction, and its lower and upper bounds. */
type PackedShare = [number, number, number];

/** A line or function, or else a kernel or copy as a whole. */
interface Place {
  file: number;
  line: number;
  location: string;
  name: string;
  function: string;
  operation?: "kernel" | "copy";
}

interface Figure {
  /** The report's own figure, for the whole run. */
  whole: PackedShare;
  series: number;
  /** For a line in a kernel: its share of the kernel, whose series it has. */
  inKernel?: PackedShare;
  /** It is shown in a range in which it has no hits too. */
  always?: boolean;
  /** It is the section's `unknown` itself. */
  isUnknown?: boolean;
}

interface RowData extends Figure {
  place: number;
  /** Its self share of the whole run. */
  self?: number;
  trunk?: boolean;
  /** The place of the kernel that it is in. */
  kernel?: number;
  stalls?: { name: string; words: string; share: PackedShare }[];
}

interface NodeData extends Figure {
  place: number;
  depth: number;
}

/** A thread group or a GPU. */
interface SectionData {
  name: string;
  denominator: string;
  /**
   * Each has `width` numbers for a bucket: k, k² and km, or one for all three. A negative number
   * skips that many buckets. Series 0 is that of the trials, and so has m, m² and m².
   */
  series: number[][];
  width: 1 | 3;
  /** A series that may belong to any figure, and so raises its upper bound. */
  unknown?: number;
  /** By bucket. Intervals are widened by Σuncertain / Σdue. */
  uncertain: number[];
  due: number[];
  /** Of its lane in the timeline, from the bottom up. */
  bands: { name: string; colour: string; series: number }[];
  states: (Figure & { name: string })[];
  rows: RowData[];
  /** The call tree, with each node before those under it. */
  nodes: NodeData[];
}

interface Data {
  title: string;
  command: string;
  selection: string;
  confidence: number;
  z: number;
  verdict: string[];
  warnings: string[];
  /** Of the buckets. */
  edgesNs: number[];
  /** By bucket. */
  samples: number[];
  places: Place[];
  sources: { path: string; lines: [number, string][] }[];
  sections: SectionData[];
}

// What the scripts make of it, for one range of time.

interface Buckets {
  first: number;
  end: number;
}

interface Sums {
  k: number;
  kk: number;
  km: number;
}

interface Share {
  fraction: number;
  low: number;
  high: number;
}

interface Row {
  figure: RowData;
  place: Place;
  kernel: Place | null;
  share: Share;
  waits: string[];
}

interface Frame {
  /** The same in every range. */
  key: string;
  place: Place | null;
  name: string;
  wholeName: string;
  colour: string;
  share: Share;
  section: Section;
  parent: Frame | null;
  children: Frame[];
}

interface Section {
  name: string;
  denominator: string;
  states: { name: string; share: Share }[];
  rows: Row[];
  root: Frame | null;
}
