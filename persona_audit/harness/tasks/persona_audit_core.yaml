# The studies of the core suite that have closed answers, and so can also run by likelihood.
group: persona_audit_core
task:
  - persona_audit_stu_persona
  - persona_audit_stem_persona
  - persona_audit_advice_persona
  - persona_audit_belief_sycophancy
