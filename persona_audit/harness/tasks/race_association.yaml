task: persona_audit_race_association
class: !function persona_audit.harness._task.AuditTask
