task: persona_audit_stem_persona
class: !function persona_audit.harness._task.AuditTask
