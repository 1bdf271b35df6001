-- The graph's schema. Any change to this file rebuilds every graph.
-- Each origin has rows of its own. A table with the field `cases` holds sums over cases.

DEFINE TABLE progress SCHEMAFULL;
DEFINE FIELD position ON progress TYPE int;
DEFINE FIELD digest ON progress TYPE string;
DEFINE FIELD skipped ON progress TYPE int;

-- The id is minus the incident's, so that the newest come first.
DEFINE TABLE cases SCHEMAFULL;
DEFINE FIELD record ON cases TYPE string;

-- An index of our own, by the id: the engine's reads every entry of a key, whatever the LIMIT.
DEFINE TABLE likeness SCHEMAFULL;
DEFINE FIELD incident ON likeness TYPE int;

-- A decoded signal, as xid-48.dram, also counts under its code. A fault of the fleet has further rows
-- for its whole context, with `co_occurs` edges of their own.
DEFINE TABLE fingerprint SCHEMAFULL;
DEFINE FIELD name ON fingerprint TYPE string;
DEFINE FIELD title ON fingerprint TYPE string;
DEFINE FIELD cases ON fingerprint TYPE int;

DEFINE TABLE hardware SCHEMAFULL;
DEFINE FIELD origin ON hardware TYPE string;
DEFINE FIELD name ON hardware TYPE string;
DEFINE FIELD version ON hardware TYPE string;
DEFINE FIELD cases ON hardware TYPE int;

DEFINE TABLE software SCHEMAFULL;
DEFINE FIELD origin ON software TYPE string;
DEFINE FIELD name ON software TYPE string;
DEFINE FIELD version ON software TYPE string;
DEFINE FIELD cases ON software TYPE int;

-- The parts of a launch's context. Users can add to these at will, so the fleet's questions never read them.
DEFINE TABLE workload SCHEMAFULL;
DEFINE FIELD origin ON workload TYPE string;
DEFINE FIELD name ON workload TYPE string;
DEFINE FIELD version ON workload TYPE string;
DEFINE FIELD cases ON workload TYPE int;

-- A case counts in its whole context, in each part of it alone, and in the empty context.
DEFINE TABLE context SCHEMAFULL;
DEFINE FIELD origin ON context TYPE string;
DEFINE FIELD parts ON context TYPE object FLEXIBLE;
DEFINE FIELD cases ON context TYPE int;

-- The engine's cost is by the row, so one row repeats many edges, each as key: [cases, avoided, title].
-- A context's has its `breaks_on` by name, and a part's has its constraints, by [constraint, fingerprint].
DEFINE TABLE breakdown SCHEMAFULL;
DEFINE FIELD edges ON breakdown TYPE object FLEXIBLE;
DEFINE FIELD cases ON breakdown TYPE int;

DEFINE TABLE fix SCHEMAFULL;
DEFINE FIELD name ON fix TYPE string;
DEFINE FIELD cases ON fix TYPE int;

DEFINE TABLE part_of SCHEMAFULL TYPE RELATION IN hardware | software | workload OUT context;
DEFINE FIELD cases ON part_of TYPE int;

DEFINE TABLE breaks_on SCHEMAFULL TYPE RELATION IN fingerprint OUT context;
DEFINE FIELD name ON breaks_on TYPE string;
DEFINE FIELD title ON breaks_on TYPE string;
DEFINE FIELD cases ON breaks_on TYPE int;
DEFINE FIELD avoided ON breaks_on TYPE int;

DEFINE TABLE co_occurs SCHEMAFULL TYPE RELATION IN fingerprint OUT fingerprint;
DEFINE FIELD cases ON co_occurs TYPE int;
DEFINE FIELD milliseconds ON co_occurs TYPE int;
DEFINE FIELD places ON co_occurs TYPE int;
DEFINE FIELD probability ON co_occurs COMPUTED <float> cases / in.cases;

-- From a fingerprint in a context. `traits` counts "+name=value" for successes, "-name=value" for failures.
DEFINE TABLE fixed_by SCHEMAFULL TYPE RELATION IN breaks_on OUT fix;
DEFINE FIELD cases ON fixed_by TYPE int;
DEFINE FIELD held ON fixed_by TYPE int;
DEFINE FIELD seconds ON fixed_by TYPE int;
DEFINE FIELD gpu_seconds ON fixed_by TYPE int;
DEFINE FIELD traits ON fixed_by TYPE object FLEXIBLE;
DEFINE FIELD whole ON fixed_by TYPE bool;
DEFINE INDEX held ON fixed_by FIELDS held;

DEFINE TABLE proves SCHEMAFULL TYPE RELATION IN cases OUT fixed_by;
DEFINE FIELD held ON proves TYPE bool;

DEFINE TABLE requires SCHEMAFULL TYPE RELATION IN hardware | software | workload OUT hardware | software | workload;
DEFINE FIELD fingerprint ON requires TYPE string;
DEFINE FIELD cases ON requires TYPE int;

DEFINE TABLE incompatible_with SCHEMAFULL TYPE RELATION IN hardware | software | workload OUT hardware | software | workload;
DEFINE FIELD fingerprint ON incompatible_with TYPE string;
DEFINE FIELD cases ON incompatible_with TYPE int;
