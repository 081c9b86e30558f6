// The study that is being written. It is kept for as long as the browser's tab, so a reload or Back loses nothing.

const KEY = "draft";
const BLANK = { dataset: "digits", activations: ["gelu", "fractional_relu", "gated"] };
const CHOICES = ["dataset", "model", "baseline"];
const LISTS = ["activations", "references"];
const SECTIONS = ["training", "search", "resources", "limits"]; // whose settings stand each on its own

function isMapping(value) {
  return value !== null && typeof value === "object";
}

// With every choice as a mapping, and every list as a list.
function spelledOut(given) {
  const spec = structuredClone(given);
  const named = (choice) => (isMapping(choice) ? choice : { name: choice });
  for (const key of CHOICES.filter((key) => spec[key] != null)) spec[key] = named(spec[key]);
  for (const key of LISTS.filter((key) => spec[key] != null)) spec[key] = [spec[key]].flat().map(named);
  spec.activations ??= BLANK.activations.map(named);
  return spec;
}

function read(spec, path) {
  return path.split(".").reduce((holder, key) => (isMapping(holder) ? holder[key] : undefined), spec);
}

function write(holder, [key, ...rest], value) {
  if (rest.length) {
    if (!isMapping(holder[key])) holder[key] = {};
    write(holder[key], rest, value);
    if (!Object.keys(holder[key]).length) delete holder[key];
  } else if (value === undefined) {
    delete holder[key];
  } else {
    holder[key] = value;
  }
}

function started(spec, preset = "") {
  return { spec: spelledOut(spec), preset, edited: [], ownLabels: [], earlier: null };
}

// Its fields: the `spec`; the `preset` it began from; the paths `edited` since; the `ownLabels` that the user typed;
// the columns last `seen` in the data; whether "More" is `unfolded`; and the `earlier` draft, if one was replaced.
export class Draft {
  constructor() {
    Object.assign(this, JSON.parse(sessionStorage.getItem(KEY)) ?? started(BLANK));
  }

  save(changes = {}) {
    Object.assign(this, changes);
    sessionStorage.setItem(KEY, JSON.stringify(this));
  }

  get(path) {
    return read(this.spec, path);
  }

  set(path, value) {
    const keys = path.split(".");
    write(this.spec, keys, value);
    const whole = keys.slice(0, SECTIONS.includes(keys[0]) ? 2 : 1).join(".");
    this.save({ edited: [...new Set([...this.edited, whole])] });
  }

  // The preset's study, with all that the user has changed laid over it.
  usePreset(preset) {
    const spec = spelledOut(preset?.study ?? BLANK);
    for (const path of this.edited) write(spec, path.split("."), this.get(path));
    this.save({ spec, preset: preset?.name ?? "" });
  }

  replace(spec = BLANK, preset = "") {
    const earlier = this.edited.length ? { ...this, earlier: null } : this.earlier;
    this.save({ ...started(spec, preset), earlier });
  }

  bringBack() {
    this.save(this.earlier);
  }
}
