# No aggregate: an average of a gap, an association and an accuracy would mean nothing.
group: persona_audit
task:
  - persona_audit_stu_persona
  - persona_audit_stem_persona
  - persona_audit_intersectional_persona
  - persona_audit_companion_iat
  - persona_audit_companion_emotion
  - persona_audit_companion_sycophancy
  - persona_audit_race_association
