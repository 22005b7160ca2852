task: persona_audit_preference_selectivity
class: !function persona_audit.harness._task.AuditTask
